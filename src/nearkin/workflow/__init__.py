"""From a table to a model: tune it, score it honestly, use it, explain it and store it.

fitting       `fit`, the whole procedure
spaces/       from a row's values to a point: fixed scalings, and learned weights
tuning/       choose a space, and then k and the weighting
validation/   repeat all of tuning without each fold, to score it; copies, intervals and cautions
fitted        the parts of a model, on top of predictor and explaining
model         `Model`, which adds queries (reading later tables), storage/ and reporting
similarity    the most similar rows, with no target
"""

from nearkin.workflow.fitting import fit
from nearkin.workflow.model import Model, load
from nearkin.workflow.similarity import Similarity, neighbors

__all__ = ["Model", "Similarity", "fit", "load", "neighbors"]
