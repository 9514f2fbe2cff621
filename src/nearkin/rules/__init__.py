"""Functions of a search result: weights, votes, means, scores and density.

Prediction and tuning both come here, so they cannot disagree. Nothing here needs scikit-learn.
"""

from nearkin.rules.density import gaps_around_copies, k_distances, mean_reach, outlier_factors
from nearkin.rules.scores import CLASS_SCORES, SCORES, VALUE_SCORES
from nearkin.rules.sweep import sweep_means, sweep_winners
from nearkin.rules.vote import TIE_BREAKS, means, shares, spreads, voter_means, winners
from nearkin.rules.weights import WEIGHTINGS, Ballots, Weighting, cast, search_size

__all__ = [
    "CLASS_SCORES",
    "SCORES",
    "TIE_BREAKS",
    "VALUE_SCORES",
    "WEIGHTINGS",
    "Ballots",
    "Weighting",
    "cast",
    "gaps_around_copies",
    "k_distances",
    "mean_reach",
    "means",
    "outlier_factors",
    "search_size",
    "shares",
    "spreads",
    "sweep_means",
    "sweep_winners",
    "voter_means",
    "winners",
]
