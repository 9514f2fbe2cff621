"""Arguments that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def option(*names: str, help: str, panel: str | None = None, metavar: str = "") -> Any:
    """Declare an option, listed in the help under `panel`; `metavar` names its value, if it has one."""
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar=metavar, show_default=False)


def file_argument(help: str, metavar: str = "FILE") -> Any:
    """Declare a file to read."""
    return typer.Argument(help=help, metavar=metavar, show_default=False)


def _columns(help: str) -> Any:
    return option(help=help, panel="Columns (names or positions, with commas between)", metavar="COLUMNS")


ModelFile = Annotated[Path, file_argument("A model saved by fit --model.", "MODEL")]
Output = Annotated[
    Path | None, option("--output", "-o", help="Write a .csv, .tsv, .xlsx or .parquet file.", metavar="FILE")
]
Json = Annotated[bool, option("--json", help="Print the result as JSON, and nothing else.")]
Jobs = Annotated[int | None, option("--jobs", help="Threads to use; by default every core.", metavar="N")]
Scheduler = Annotated[
    str | None, option(help="Run on the Dask cluster at this address.", panel="Cluster", metavar="ADDRESS")
]
Workers = Annotated[
    int | None, option(help="Run on this many local Dask worker processes.", panel="Cluster", metavar="N")
]
Use = Annotated[list[str] | None, _columns("Use only these, even if they look like ids.")]
Drop = Annotated[list[str] | None, _columns("Leave these out.")]
Categorical = Annotated[list[str] | None, _columns("Treat these as categories.")]

_PANEL = "Reading the file"
_READ_OPTIONS = {
    "sheet": Annotated[
        str | None, option(help="The Excel sheet, by name or position.", panel=_PANEL, metavar="NAME")
    ],
    "encoding": Annotated[
        str | None, option(help="If not UTF-8: cp1252, gbk, utf-16...", panel=_PANEL, metavar="NAME")
    ],
    "header": Annotated[
        bool | None, option("--header/--no-header", help="Whether the first row holds names.", panel=_PANEL)
    ],
    "decimal": Annotated[str | None, option(help="The decimal mark: . or ,", panel=_PANEL, metavar="MARK")],
    "day_first": Annotated[
        bool | None, option("--day-first/--month-first", help="How to read 01/02/2024.", panel=_PANEL)
    ],
    "missing": Annotated[
        list[str] | None,
        option(
            help="Codes for a missing cell, such as -999 or age=0; or none.", panel=_PANEL, metavar="CODES"
        ),
    ],
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `tables.read`, gathered in its parameter `reading`."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        reading = {name: given.pop(name) for name in _READ_OPTIONS}
        command(**given, reading=reading | {"missing": reading["missing"] or None})

    own = [one for one in inspect.signature(command).parameters.values() if one.name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _READ_OPTIONS.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
    return run


def names(given: str | None) -> list[str] | None:
    """Split "uniform, Distance" into names."""
    return None if given is None else [name.strip().lower() for name in given.split(",")]


def whole_numbers(given: str | None, flag: str) -> list[int] | None:
    """Expand "1,3,10-12" into numbers."""
    if given is None:
        return None
    numbers: list[int] = []
    for item in given.split(","):
        ends = [end.strip() for end in item.split("-", 1)]
        if not all(end.isdecimal() for end in ends) or not 0 <= int(ends[-1]) - int(ends[0]) <= 10_000:
            raise ValueError(f"{flag} takes whole numbers, such as 5 or 1,3,5 or 1-30, and not {given!r}.")
        numbers += range(int(ends[0]), int(ends[-1]) + 1)
    return numbers
