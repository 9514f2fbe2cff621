"""Write docs/api.md from the docstrings of the public names: `python scripts/api_reference.py`."""

import dataclasses
import inspect
import itertools
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nearkin
from nearkin import plots, spatial, tables

PAGE = Path(__file__).parents[1] / "docs/api.md"
TITLES = {
    "search": "Search",
    "estimators": "Estimators",
    "workflow": "Models of tables",
    "workflow.estimators": "Models of tables in scikit-learn",
    "upgrading": "Pickles",
}
TABLES = ["read", "read_batches", "write", "decide", "Table", "Schema", "Encoder"]  # those meant for users
LISTS = ("Parameters", "Attributes", "Returns", "Yields", "Raises")  # sections that hold terms and meanings
INTRODUCTION = """# API reference

`python scripts/api_reference.py` writes this page from the docstrings, so edit those.

The estimators also have the methods that they inherit from scikit-learn, such as `get_params`.
These names are scikit-learn's own, and are documented there:"""


def page() -> str:
    """The whole reference, in Markdown."""
    parts = [f"{INTRODUCTION}\n{', '.join(f'`{name}`' for name in nearkin._FROM_SCIKIT_LEARN)}."]
    chapters = [(title, nearkin, nearkin._PUBLIC[package], None) for package, title in TITLES.items()]
    chapters.insert(2, ("SciPy's trees", spatial, spatial.__all__[::-1], None))
    chapters += [("Plots", plots, plots.__all__, plots.__doc__), ("Reading tables", tables, TABLES, None)]
    parts.append("\n".join(contents([(title, names) for title, _, names, _ in chapters])))
    parts += [part for each in chapters for part in chapter(*each)]
    return "\n\n".join(parts) + "\n"


def contents(chapters: list[tuple[str, list[str]]]) -> Iterator[str]:
    """A line of links for each chapter. Headings that differ only in case get numbered anchors."""
    seen: Counter[str] = Counter()
    for title, names in chapters:
        links = []
        for name in names:
            anchor = name.lower()
            links.append(
                f"[`{name}`](#{anchor}-{seen[anchor]})" if seen[anchor] else f"[`{name}`](#{anchor})"
            )
            seen[anchor] += 1
        yield f"- {title}: {', '.join(links)}"


def chapter(title: str, module: Any, names: list[str], introduction: str | None) -> Iterator[str]:
    yield f"## {title}"
    yield from markdown(introduction)
    described: dict[Any, str] = {}  # A method that several classes share is described under the first.
    for name in names:
        thing = getattr(module, name)
        yield f"### {name}"
        if not dataclasses.is_dataclass(thing):  # Users get such records from functions, and build none.
            yield code(f"{module.__name__}.{name}", thing)
        yield from markdown(thing.__doc__)
        if inspect.isclass(thing):
            yield from methods(thing, described)


def methods(cls: type, described: dict[Any, str]) -> Iterator[str]:
    shared: dict[str, list[str]] = {}
    for name, member, function in members(cls):
        if function in described:
            shared.setdefault(described[function], []).append(f"`{name}`")
            continue
        described[function] = cls.__name__
        yield f"#### {cls.__name__}.{name}"
        if not isinstance(member, property):
            yield code(name, function)
        yield from markdown(function.__doc__)
    for owner, names in shared.items():
        yield f"As in `{owner}`: {', '.join(names)}."


def members(cls: type) -> Iterator[tuple[str, Any, Any]]:
    """The name, attribute and plain function of each public method or property that nearkin documents."""
    for name in dict.fromkeys(name for base in cls.__mro__ for name in vars(base) if name[0] != "_"):
        member = getattr(cls, name)
        function = inspect.unwrap(member.fget if isinstance(member, property) else member)
        function = getattr(function, "__func__", function)
        if inspect.isfunction(function) and function.__module__.startswith("nearkin") and function.__doc__:
            yield name, member, function


def code(name: str, thing: Any) -> str:
    """A call with its defaults. Annotations are left out, since libraries change how theirs are printed."""
    signature = inspect.signature(thing.__init__ if inspect.isclass(thing) else thing)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    call = textwrap.fill(f"{name}{inspect.Signature(parameters)}", 110, subsequent_indent="    ")
    return f"```text\n{call}\n```"


def markdown(docstring: str | None) -> Iterator[str]:
    """The paragraphs of a docstring in NumPy's style."""
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring or ""), flags=re.M)
    if summary:
        yield summary.strip()
    for title, body in itertools.batched(map(str.strip, sections), 2, strict=True):
        yield f"**{title}**"
        if title in LISTS:
            yield "\n".join(map(item, re.split(r"\n(?=\S)", body), itertools.repeat(title)))
        else:
            yield f"```pycon\n{body}\n```" if body.startswith(">>>") else body


def item(text: str, title: str) -> str:
    """One entry of a list: `name : type`, and below it the meaning."""
    head, *meaning = text.splitlines()
    name, _, kind = head.partition(" : ")
    if kind or title in ("Parameters", "Attributes"):
        head = f"`{name}` ({kind})" if kind else f"`{name}`"
    return f"- {head}: {' '.join(' '.join(meaning).split())}" if meaning else f"- {head}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
