"""A summary in plain sentences, shared by the command line and the report."""

from typing import Any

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


def settings(summary: dict[str, Any]) -> str:
    """The chosen settings, from `Model.summary`."""
    chosen = summary["settings"]
    columns = (
        "columns with learned weights" if chosen["column_weights"] else f"{_SCALES[chosen['scale']]} columns"
    )
    if chosen["reduce"]:
        columns = f"{chosen['reduce']} principal components of the {columns}"
    return f"k = {chosen['k']} with {chosen['weights']} weights, by {chosen['metric']} distance on {columns}."


def figure(number: float) -> str:
    """A score or an error, with the digits that matter."""
    if abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{number:.4g}" if abs(number) >= 10 else f"{round(number, 3) + 0.0:.3f}"
