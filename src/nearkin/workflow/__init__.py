"""From a table to a model: tune it, score it honestly, use it, explain it and store it.

fitting       `fit`, the whole procedure; estimators wraps it for scikit-learn
structure     the table's subjects and times; forward cuts the times into steps
spaces/       from a row's values to a point: fixed scalings, and learned weights
tuning/       choose a space, then k and the weighting, then the probabilities and any threshold
validation/   choose what to hold out, and repeat all of tuning without it; importance, intervals and cautions
fitted        the parts of a model, on top of predictor, explaining and drift
model         `Model`, which adds queries (later tables), answering, evaluating, storage/ and reporting
similarity    the most similar rows, with no target
comparables/  each row beside its nearest, under conditions, for a similarity or a model
imputing/     `impute`, on top of quick (tuning without a score) and gaussian (a first guess at gaps)
auditing/     `audit`: wrong labels, outliers and near-duplicates
"""

from nearkin.workflow.auditing.auditor import Audit, audit
from nearkin.workflow.drift import DriftWarning
from nearkin.workflow.fitting import fit
from nearkin.workflow.imputing.imputation import Imputation, impute
from nearkin.workflow.model import Model, load
from nearkin.workflow.similarity import Similarity, neighbors

__all__ = [
    "Audit",
    "DriftWarning",
    "Imputation",
    "Model",
    "Similarity",
    "audit",
    "fit",
    "impute",
    "load",
    "neighbors",
]
