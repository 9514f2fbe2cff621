"""Find the numbers that stand for "no reading", such as -200 or 9999: frequent, and far outside the rest."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

EVERY_COLUMN = ""

_MOST_CODES = 5  # at one end of a column, as in -9, -8 and -7
_FAR = 3  # times the range of the other values
# A far value may also be a cap or a price, so above the rest it must look like a code as well.
_TYPICAL = re.compile(r"-[1789]|-?(9[9.]*[6-9]|9{3,}\.\d|88+|77+|3276[78]|65535|214748364[78]|.*e\+[23]\d)")

Numbers = NDArray[np.float64]


def named_codes(option: Any) -> dict[str, tuple[str, ...]]:
    """Return the codes that the `missing` option names, for each column or for `EVERY_COLUMN`."""
    if isinstance(option, Mapping):
        return {str(name): named_codes(codes).get(EVERY_COLUMN, ()) for name, codes in option.items()}
    if option is True:
        raise ValueError("missing takes the codes for a missing cell, such as -999, or False for none.")
    items = option if isinstance(option, Iterable) and not isinstance(option, str) else [option]
    codes: dict[str, tuple[str, ...]] = {}
    for item in (part for one in items if one is not False for part in str(one).split(",")):
        name, _, code = map(str.strip, item.rpartition("="))
        if item.strip().lower() != "none":
            codes[name] = (*codes.get(name, ()), code)
    return codes


def find_codes(columns: dict[str, Numbers]) -> dict[str, tuple[str, ...]]:
    """Return the codes of each column of sorted numbers. One column's code needs less proof in others."""
    codes = sorted({code for numbers in columns.values() for code in _evident_codes(numbers)})
    rests = {name: numbers[~np.isin(numbers, codes)] for name, numbers in columns.items() if codes}
    return {
        name: tuple(_spell(code) for code in codes if _is_outside(code, rest, 1, by_sign=True))
        for name, rest in rests.items()
    }


def _evident_codes(numbers: Numbers) -> list[float]:
    distinct, starts, counts = np.unique(numbers, return_index=True, return_counts=True)
    is_frequent, codes = counts >= max(3, len(numbers) / 1000), []
    for ends in range(1, min(_MOST_CODES, len(distinct) - 2) + 1) if is_frequent.any() else ():
        for at, rest in ((ends - 1, numbers[starts[ends] :]), (-ends, numbers[: starts[-ends]])):
            end = slice(ends) if at >= 0 else slice(at, None)
            for code in distinct[end][is_frequent[end]].tolist():
                is_typical = bool(_TYPICAL.fullmatch(_spell(code)))
                is_odd = code % 1 == 0 and len(distinct) > 10 + ends and (code < 0 or rest[-1] <= 0 < code)
                if (is_typical or is_odd) and _is_outside(distinct[at], rest, _FAR, by_sign=is_typical):
                    codes.append(code)
    return codes


def _is_outside(code: float, rest: Numbers, ranges: float, by_sign: bool) -> bool:
    """Whether a value is so many ranges from the rest or, `by_sign`, well below a positive rest."""
    if len(rest) < 2:
        return False
    rest = rest[1:-1] if len(rest) > 20 else rest  # One wild cell must not hide a code.
    gap, span = max(rest[0] - code, code - rest[-1]), rest[-1] - rest[0]
    if by_sign and span and code < 0 <= rest[0]:
        steps = np.diff(rest)
        return gap > max(3 * steps[steps > 0].min(), (rest[len(rest) * 3 // 4] - rest[len(rest) // 4]) / 3)
    return gap > ranges * span > 0


def _spell(code: float) -> str:
    return f"{code:.0f}" if code % 1 == 0 and abs(code) < 1e15 else f"{code:.7g}"
