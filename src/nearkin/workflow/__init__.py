"""From a table to a model: tune it, score it honestly, use it, explain it and store it.

fitting      `fit`, which calls rows, repeats, validation, scoring, notices and calibration
tuning       the one procedure that chooses a space (by a contest) and then k and a weighting (by sweeping)
space        from values to points; scaling makes the fixed spaces, and learning the learned one
model        `Model`, on top of predictor, explaining, reporting and store
similarity   the most similar rows, with no target
"""

from nearkin.workflow.fitting import fit
from nearkin.workflow.model import Model, load
from nearkin.workflow.similarity import Similarity, neighbors

__all__ = ["Model", "Similarity", "fit", "load", "neighbors"]
