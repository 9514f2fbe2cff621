"""Functions of a search result: weights, votes, means, scores and density.

Prediction and tuning both come here, so they cannot disagree. Nothing here needs scikit-learn.
"""

from nearkin.rules.density import gaps_around_copies, k_distances, mean_reach, outlier_factors
from nearkin.rules.scores import SCORES, Scorer, scorers_for
from nearkin.rules.sweep import sweep_means, sweep_winners
from nearkin.rules.tuning import Grid, Vote
from nearkin.rules.vote import TIE_BREAKS, means, shares, spreads, voter_means, winners
from nearkin.rules.weights import WEIGHTINGS, Ballots, Weighting, cast, search_size

__all__ = [
    "SCORES",
    "TIE_BREAKS",
    "WEIGHTINGS",
    "Ballots",
    "Grid",
    "Scorer",
    "Vote",
    "Weighting",
    "cast",
    "gaps_around_copies",
    "k_distances",
    "mean_reach",
    "means",
    "outlier_factors",
    "scorers_for",
    "search_size",
    "shares",
    "spreads",
    "sweep_means",
    "sweep_winners",
    "voter_means",
    "winners",
]
