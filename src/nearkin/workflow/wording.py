"""A summary in plain sentences, shared by the command line and the report."""

from typing import Any

from nearkin.tables.wording import count, figure

# The ways to hold rows out, as `summary["held_out"]` and `summary["scores"]` name them.
ROWS, SUBJECTS, LATER_ROWS, LATER_RECORDS = "shuffled rows", "new subjects", "later rows", "later records"
FORWARD = (LATER_ROWS, LATER_RECORDS)

_MEASURES = {
    "r2": "R²",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1",
    "f1_macro": "Macro F1",
    "f1_weighted": "Weighted F1",
    "matthews_corrcoef": "Matthews correlation",
    "roc_auc": "ROC AUC",
    "neg_log_loss": "Log loss",
    "neg_brier_score": "Brier score",
    "neg_root_mean_squared_error": "RMSE",
}
_SCALES = {
    "none": "unscaled",
    "standard": "standardised",
    "minmax": "min-max scaled",
    "robust": "robustly scaled",
    "degrees": "latitude and longitude",
}


def measure(scoring: str) -> str:
    """What people call a measure. An error loses the minus sign that makes higher better."""
    return _MEASURES.get(scoring) or scoring.removeprefix("neg_").replace("_", " ").capitalize()


def headline(summary: dict[str, Any]) -> str:
    """The score, its interval and the baseline, from `Model.summary` or `Model.evaluate`."""
    name = summary["scoring"]
    if summary["score"] is None:
        return f"{measure(name)} is undefined on these rows."
    sign = -1 if name.startswith("neg_") else 1
    low, high = sorted(sign * end for end in summary["interval"])
    return (
        f"{measure(name)} {figure(sign * summary['score'])} (95% interval {figure(low)} to {figure(high)}), "
        f"against {figure(sign * summary['baseline'])} for {summary['baseline_rule']}."
    )


def held_out(summary: dict[str, Any]) -> str:
    """What was held out for the headline, and the scores when other rows were."""
    if "held_out" not in summary:  # A model file of version 1 does not say.
        return ""
    way, group, time = summary["held_out"], summary["group"], " and ".join(summary["time"] or ())
    names = {
        ROWS: "shuffled rows",
        SUBJECTS: "new subjects",
        LATER_ROWS: f"later rows (by {time})",
        LATER_RECORDS: f"later records of known subjects (by {time})",
    }
    how = {
        ROWS: "each was predicted by a model that never saw it",
        SUBJECTS: f"all the rows of each {group} were held out together",
        LATER_ROWS: "each period was predicted from the rows before it",
        LATER_RECORDS: f"each period was predicted from the rows before it, with those of the same {group}",
    }
    sign = -1 if summary["scoring"].startswith("neg_") else 1
    others = [
        f"{figure(sign * score)} on {names[other]}"
        for other, score in summary["scores"].items()
        if other != way and score is not None
    ]
    text = f"This is the score on {names[way]}: {how[way]}."
    return text + f" It is {', and '.join(others)}." * bool(others)


def classes(summary: dict[str, Any]) -> str:
    """Which of two classes is positive, its threshold, and how well a rare class is caught."""
    if "positive" not in summary:
        return ""
    text = f"The positive class is {summary['positive']}"
    if threshold := summary.get("threshold"):
        text += f", predicted from a probability of {threshold:.3g}"
    if summary.get("top_tenth") is not None:
        rare = next(one for one in summary["classes"] if one["label"] == summary["rare"])
        text += (
            f". The tenth of the rows likeliest to be {rare['label']} holds {summary['top_tenth']:.0%} of "
            f"them. The predictions catch {rare['tp']:,} of {rare['tp'] + rare['fn']:,}, with "
            + count(rare["fp"], "false alarm")
        )
    return text + "."


def settings(summary: dict[str, Any]) -> str:
    """The chosen settings, from `Model.summary`."""
    chosen = summary["settings"]
    columns = (
        "columns with learned weights" if chosen["column_weights"] else f"{_SCALES[chosen['scale']]} columns"
    )
    if chosen["reduce"]:
        columns = f"{chosen['reduce']} principal components of the {columns}"
    text = f"k = {chosen['k']} with {chosen['weights']} weights, by {chosen['metric']} distance on {columns}."
    if share := chosen.get("embedding"):
        text += f" Neighbours in a learned embedding have {share:.0%} of the vote."
    if chosen.get("adjustment"):
        text += " Each neighbour's target is adjusted for how it differs from the row."
    return text
