"""One HTML page that needs no network, and the short form of it that a notebook shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nearkin.figures.picture import Picture, inline_svg
from nearkin.figures.text import number, percent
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


def report_page(answer: Answer, pictures: Sequence[Picture], mistakes: Mistakes, version: str) -> str:
    figures = [(picture, *inline_svg(picture, f"figure-{i}")) for i, picture in enumerate(pictures)]
    return _render("report.html", answer, figures=figures, mistakes=mistakes, version=version)


def notebook_summary(answer: Answer) -> str:
    return _render("summary.html", answer)


def _render(template: str, answer: Answer, **data: Any) -> str:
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
    }
    return templates.get_template(template).render(answer=answer, summary=answer.summary, **data)


def _breakable(name: str) -> Markup:
    """A name that may wrap after its underscores."""
    return Markup("_<wbr>").join(name.split("_"))


def _cell(value: Any) -> str:
    """A value as its table had it: rounding could make two different rows look alike."""
    if isinstance(value, float):
        return f"{value:.15g}" if value.is_integer() else f"{value:.7g}"
    text = "–" if value is None else str(value)
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"
