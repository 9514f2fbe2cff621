"""From a table to a model: tune it, score it honestly, use it, explain it and store it.

fitting      `fit`, which calls the rest: rows, repeats, validation, scoring, notices, calibration
tuning       the one procedure that chooses a space (scaling, learning, trend), k and a weighting
model        `Model`, on top of predictor, explaining and store
similarity   the most similar rows, with no target
"""

from nearkin.workflow.fitting import fit
from nearkin.workflow.model import Model, load
from nearkin.workflow.similarity import Similarity, neighbors

__all__ = ["Model", "Similarity", "fit", "load", "neighbors"]
