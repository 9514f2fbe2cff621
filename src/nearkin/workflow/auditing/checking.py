"""Run every check on a table's records."""

from threadpoolctl import threadpool_limits

from nearkin.workflow.auditing.duplicates import duplicates
from nearkin.workflow.auditing.labels import wrong_labels
from nearkin.workflow.auditing.outliers import outliers
from nearkin.workflow.auditing.records import Finding, Records
from nearkin.workflow.tuning.progress import Progress, ProgressTracker

CHECKS = {"label": wrong_labels, "outlier": outliers, "duplicate": duplicates}


def check(records: Records, kinds: list[str], min_score: float, progress: Progress | None) -> list[Finding]:
    """The findings of these kinds, likeliest first, with the rows of a group together."""
    tracker, findings = ProgressTracker("Checking", len(kinds), progress), []
    with threadpool_limits(1, "blas"):  # BLAS would round differently on more threads.
        for kind in kinds:
            findings += CHECKS[kind](records, min_score / (1 - min_score))
            tracker.step()
    return sorted(
        findings, key=lambda one: (-one.strength, one.kind, one.row if one.group is None else one.group)
    )
