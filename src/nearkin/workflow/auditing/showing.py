"""Gather findings as the plain data that a page shows."""

from nearkin.report.page import Suspect, Suspects
from nearkin.workflow.auditing.records import NOUNS, Finding, Records

_SHOWN_COLUMNS = 8


def suspects(records: Records, findings: list[Finding], kinds: list[str], most: int) -> list[Suspects]:
    """The first findings of each kind. A group of duplicates is shown once."""
    parts = []
    for kind in kinds:
        found = [one for one in findings if one.kind == kind]
        shown = [one for one in found if one.group in (None, one.row)][:most]
        parts.append(Suspects(kind, NOUNS[kind], len(found), [_suspect(records, one) for one in shown]))
    return parts


def _suspect(records: Records, finding: Finding) -> Suspect:
    """The columns of the evidence come first, then any texts, which best tell what a row is."""
    by_kind = [
        [at for at, c in enumerate(records.columns) if c.kind in kinds]
        for kinds in (("text",), ("number", "date", "category"))
    ]
    columns = list(dict.fromkeys([*finding.columns, *by_kind[0], *by_kind[1]]))[:_SHOWN_COLUMNS]
    rows = [
        (records.place(row), [records.cell(row, at) for at in columns])
        for row in (finding.row, *finding.neighbors)
    ]
    return Suspect(finding.evidence, [records.columns[at].name for at in columns], rows)
