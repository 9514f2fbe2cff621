"""HTML pages that need no network: a model's report, its short form for a notebook, and an audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nearkin.figures.picture import Picture, inline_svg
from nearkin.figures.text import number, percent
from nearkin.tables.files.formats import line_noun
from nearkin.tables.wording import figure

_LONGEST_CELL = 200  # characters


@dataclass(frozen=True)
class Answer:
    """A `Model.summary`, and the sentences that put it in words."""

    summary: dict[str, Any]
    verdict: str
    headline: str
    settings: str
    cautions: Sequence[str]


@dataclass(frozen=True)
class Mistakes:
    """Explanations of rows that were predicted wrongly, and the columns of them to show."""

    rows: Sequence[dict[str, Any]]
    columns: Sequence[str]


@dataclass(frozen=True)
class Suspect:
    """A finding of an audit. Each of `rows` is a name and its cells; the first is the finding's."""

    evidence: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Any]]]


@dataclass(frozen=True)
class Suspects:
    """The likeliest findings of one kind, and how many rows have such a finding."""

    kind: str
    noun: str
    count: int
    shown: Sequence[Suspect]


def report_page(
    answer: Answer, pictures: Sequence[Picture], mistakes: Mistakes, audit: Sequence[Suspects], version: str
) -> str:
    figures = [(picture, *inline_svg(picture, f"figure-{i}")) for i, picture in enumerate(pictures)]
    return _render(
        "report.html",
        answer=answer,
        summary=answer.summary,
        figures=figures,
        mistakes=mistakes,
        audit=audit,
        version=version,
    )


def audit_page(name: str, rows: int, audit: Sequence[Suspects], notes: Sequence[str], version: str) -> str:
    return _render("audit.html", name=name, rows=rows, audit=audit, notes=notes, version=version)


def notebook_summary(answer: Answer) -> str:
    return _render("summary.html", answer=answer, summary=answer.summary)


def _render(template: str, **data: Any) -> str:
    templates = Environment(
        loader=PackageLoader("nearkin.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "breakable": _breakable,
        "cell": _cell,
        "percent": percent,
        "number": number,
        "figure": figure,
        "line_noun": line_noun,
    }
    return templates.get_template(template).render(**data)


def _breakable(name: str) -> Markup:
    """A name that may wrap after its underscores."""
    return Markup("_<wbr>").join(name.split("_"))


def _cell(value: Any) -> str:
    """A value as its table had it: rounding could make two different rows look alike."""
    if isinstance(value, float):
        return f"{value:.15g}" if value.is_integer() else f"{value:.7g}"
    text = "–" if value is None else str(value)
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"
