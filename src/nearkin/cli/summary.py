"""Print what `fit` and `evaluate` found."""

from typing import Any

from rich.cells import cell_len

from nearkin.cli.terminal import grid, heading, say, text, width
from nearkin.tables.wording import count, figure
from nearkin.workflow import wording

MOST_ROWS = 40  # of a list of columns or classes
MOST_KS = 7

Summary = dict[str, Any]


def print_summary(summary: Summary, every_k: bool) -> None:
    """Print a fitted model: the answer, then its columns, its sweep over k and its mistakes."""
    _print_answer(summary)
    say(f"Chose {wording.settings(summary)}")
    _print_notes(summary)
    _print_columns(summary["columns"])
    _print_sweep(summary, every_k)
    _print_errors(summary)


def print_evaluation(result: Summary) -> None:
    """Print a model's score on a labelled table."""
    _print_answer(result)
    if "coverage" in result:
        say(f"The 90% intervals cover {result['coverage']:.0%} of these rows.")
    say(f"{count(result['far_rows'], 'row is', 'rows are')} far from all training rows.")
    _print_notes(result)
    _print_errors(result)


def _print_answer(summary: Summary) -> None:
    say(wording.headline(summary), "bold")
    for sentence in filter(None, [wording.held_out(summary), wording.classes(summary)]):
        say(sentence)
    job = f"{summary['task'].capitalize()} of {summary['target']}"
    reason = f" ({summary['task_reason']})" if summary.get("task_reason") else ""
    scored = f", scored by {summary['validation']}" if "validation" in summary else ""
    say(f"{job}{reason} on {count(summary['rows'], 'row')}{scored}.")


def _print_notes(summary: Summary) -> None:
    if summary["notes"]:
        say()
    for note in summary["notes"]:
        say(f"Note: {note}", "yellow")


def _print_columns(columns: list[dict[str, Any]]) -> None:
    used = sum(column["kind"] != "dropped" for column in columns)
    heading(f"Columns: {used:,} used" + (f", {len(columns) - used:,} dropped" if used < len(columns) else ""))
    shown = columns
    if len(columns) > MOST_ROWS:
        ranked = sorted(columns, key=lambda column: -(column["importance"] or 0))
        shown = ranked[: min(used, MOST_ROWS // 2)]
        shown += [column for column in columns if column["kind"] == "dropped"][: MOST_ROWS // 2]
    rows = [
        [
            text(column["name"], "dim" if column["weight"] is None else ""),
            column["kind"],
            None if column["importance"] is None else figure(column["importance"]),
            text(column["reason"], "dim"),
        ]
        for column in shown
    ]
    grid(["column", "read as", "importance", ""], rows, left=(0, 1, 3))
    _print_rest(len(columns) - len(shown))
    say("  Importance is the held-out score that is lost when the column is shuffled.", "dim")


def _print_sweep(summary: Summary, every_k: bool) -> None:
    scores = {(entry["k"], entry["weights"]): entry["score"] for entry in summary["sweep"]}
    ks = sorted({k for k, _ in scores})
    weightings = list(dict.fromkeys(weights for _, weights in scores))
    chosen, total = (summary["settings"]["k"], summary["settings"]["weights"]), summary["sweep_rows"]
    scoring = summary["sweep_scoring"]
    if not every_k and len(ks) > MOST_KS:
        ks = sorted({*ks[:: -(-len(ks) // MOST_KS)], chosen[0]})

    def cell(k: int, weights: str) -> object:
        if (score := scores.get((k, weights))) is None:
            return None
        shown = figure(abs(score) if scoring.startswith("neg_") else score)
        if scoring == "accuracy" and len(weightings) == 1:
            shown = f"{round(score * total):,} right of {total:,}  {shown}"
        return text(f"* {shown}", "bold green") if (k, weights) == chosen else shown

    method = "Forward" if summary["held_out"] == wording.LATER_ROWS else "Leave-one-out"
    measure = "score" if scoring == summary["scoring"] else wording.measure(scoring)
    heading(f"{method} {measure} of each k (* marks the choice, whose score here is flattered)")
    header = ["k", *weightings]
    grid(header, [[k, *(cell(k, weights) for weights in weightings)] for k in ks], left=())


def _print_errors(summary: Summary) -> None:
    if summary["task"] == "regression":
        heading("Errors")
        grid(["R²", "MAE", "RMSE"], [[_figure(summary[name]) for name in ("r2", "mae", "rmse")]], left=())
        return
    _print_confusion(summary["labels"], summary["confusion"])
    classes = summary["classes"]
    if len(classes) > MOST_ROWS:
        classes = sorted(classes, key=lambda one: -one["fn"])[:MOST_ROWS]
    heading("Classes" if len(classes) == len(summary["classes"]) else "Classes with the most misses")
    rows = [
        [
            one["label"],
            *(f"{one[name]:,}" for name in ("tp", "fp", "fn", "tn")),
            *(_figure(one[name]) for name in ("precision", "recall")),
        ]
        for one in classes
    ]
    grid(["", "TP", "FP", "FN", "TN", "precision", "recall"], rows)
    _print_rest(len(summary["classes"]) - len(classes))


def _print_confusion(labels: list[Any], confusion: list[list[int]]) -> None:
    """Print the matrix with named columns, or else numbered ones, or else only its largest mistakes."""
    names = [text(label).plain for label in labels]
    numbers = [str(number) for number in range(1, len(names) + 1)]
    digits = [len(f"{max(column):,}") for column in zip(*confusion, strict=True)]
    for tops, sides in (
        (names, names),
        (numbers, [f"{n} {name}" for n, name in zip(numbers, names, strict=True)]),
    ):
        needed = sum(2 + max(cell_len(top), most) for top, most in zip(tops, digits, strict=True))
        if needed + 2 + max(map(cell_len, sides)) <= width():
            heading("Confusion matrix (rows are actual, columns are predicted)")
            rows = [
                [
                    side,
                    *(
                        text(f"{n:,}", "bold" if at == own else "" if n else "dim")
                        for at, n in enumerate(row)
                    ),
                ]
                for own, (side, row) in enumerate(zip(sides, confusion, strict=True))
            ]
            grid(["", *tops], rows)
            return
    mistakes = [
        (names[actual], names[predicted], rows)
        for actual, row in enumerate(confusion)
        for predicted, rows in enumerate(row)
        if rows and actual != predicted
    ]
    heading("Commonest mistakes (--json has the whole confusion matrix)")
    grid(["actual", "predicted", "rows"], sorted(mistakes, key=lambda one: -one[2])[:10], left=(0, 1))


def _print_rest(rest: int) -> None:
    if rest:
        say(f"  and {rest:,} more; --json lists them all", "dim")


def _figure(number: float | None) -> str:
    return "-" if number is None else figure(number)
