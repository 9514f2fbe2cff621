"""The ids of a mutable index: all whole numbers, held as int64, or all strings, held as objects."""

import json
from typing import Any

import numpy as np

from nearkin.search.files.container import Reader, require


def as_ids(values: Any, what: str = "ids") -> np.ndarray:
    """One id or several, as an array."""
    if isinstance(values, str | int | np.integer):
        values = [values]
    if hasattr(values, "__array__"):
        array = np.asarray(values)
        if array.ndim == 1 and array.dtype.kind == "i":
            return array.astype(np.int64)
        values = array.tolist()
    listed = list(values) if np.iterable(values) and not isinstance(values, bytes) else [values]
    kinds = set(map(type, listed))
    if all(issubclass(kind, int | np.integer) and kind is not bool for kind in kinds):
        try:
            return np.array(list(map(int, listed)), np.int64)
        except OverflowError:
            raise ValueError(f"{what} must fit in int64. Pass larger numbers as strings.") from None
    if all(issubclass(kind, str) for kind in kinds):
        return np.array(list(map(str.__str__, listed)), object)
    found = " and ".join(sorted(kind.__name__ for kind in kinds))
    raise ValueError(f"{what} must be all whole numbers or all strings, not {found}.")


def check_kind(ids: np.ndarray, held: np.ndarray, what: str = "ids") -> None:
    """Refuse numbers where the index holds strings, and the reverse, since none would ever match."""
    if len(ids) and len(held) and ids.dtype != held.dtype:
        kind = "strings" if held.dtype == object else "whole numbers"
        raise ValueError(f"The ids of this index are {kind}, but {what} has {ids[:1].tolist()[0]!r}.")


def padded(ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The ids of these rows. The padding of a short answer becomes −1, or None among strings."""
    found = ids.take(rows, mode="clip")
    found[rows == len(ids)] = None if ids.dtype == object else -1
    return found


def as_arrays(ids: np.ndarray) -> dict[str, np.ndarray]:
    """The ids as a file holds them."""
    if ids.dtype != object:
        return {"ids": ids}
    return {"names": np.frombuffer(json.dumps(ids.tolist()).encode(), np.uint8)}


def read(reader: Reader, rows: int) -> np.ndarray:
    """The ids that `as_arrays` gave."""
    if "ids" in reader:
        return reader.array("ids", np.int64, rows)
    ids = as_ids(json.loads(reader.array("names", np.uint8, None).tobytes()))
    require(len(ids) == rows, "it has more or fewer ids than rows")
    return ids
