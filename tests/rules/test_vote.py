from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from nearkin import rules
from nearkin.search import Neighbors

CLASSES = 4


@pytest.fixture
def found():
    """Few distinct distances, so that exact matches and tied votes are common; some are undefined."""
    rng = np.random.default_rng(0)
    distances = np.sort(rng.choice([0, 1, 1, 2, 2, 2, 4, 4, 4, 8, np.nan], (300, 9)), axis=1)
    return Neighbors.from_table(distances, rng.integers(50, size=(300, 9)))


@pytest.fixture
def labels():
    return np.random.default_rng(1).integers(CLASSES, size=50)


def one_query(distances):
    return Neighbors.from_table(np.array([distances], float), np.arange(len(distances))[None])


def naive_winner(distances, labels, weighting, tie_break):
    voters = [(d, label) for d, label in zip(distances, labels, strict=True) if not np.isnan(d)]
    if weighting == "distance" and voters[0][0] == 0:
        voters, weighting = [voter for voter in voters if voter[0] == 0], "uniform"
    while True:
        tally, closeness = defaultdict(float), defaultdict(float)
        for d, label in voters:
            tally[label] += 1 / d if weighting == "distance" else 1
            closeness[label] += 1 / d if d else np.inf
        tied = sorted(label for label in tally if tally[label] == max(tally.values()))
        if len(tied) == 1 or tie_break == "lowest":
            return tied[0]
        if tie_break == "distance":
            return max(tied, key=closeness.get)
        voters.pop()


@pytest.mark.parametrize("tie_break", ["lowest", "shrink", "distance"])
@pytest.mark.parametrize("weighting", ["uniform", "distance"])
@pytest.mark.parametrize("k", [1, 2, 6, 9])
def test_winners_follow_each_rule(found, labels, k, weighting, tie_break):
    expected = [
        naive_winner(distances[:k], labels[rows[:k]], weighting, tie_break)
        for distances, rows in zip(*found.table(), strict=True)
    ]
    assert_array_equal(rules.winners(rules.cast(found, weighting, k), labels, CLASSES, tie_break), expected)


@pytest.mark.parametrize("tie_break", rules.TIE_BREAKS)
@pytest.mark.parametrize("weighting", rules.WEIGHTINGS)
def test_winner_has_a_largest_share(found, labels, weighting, tie_break):
    ballots = rules.cast(found, weighting, 6, columns=3)
    shares = rules.shares(ballots, labels, CLASSES)
    winners = rules.winners(ballots, labels, CLASSES, tie_break)
    assert_array_equal(shares[np.arange(len(found)), winners], shares.max(axis=1))
    assert_allclose(shares.sum(axis=1), 1)


def test_rounding_cannot_hide_the_winner():
    tallies = np.random.default_rng(0).uniform(1.5, 2, 200)
    weights = np.c_[tallies, np.nextafter(tallies, 3), np.full(200, 1.4)]
    found = Neighbors.from_table(np.ones((200, 3)), np.tile([0, 1, 2], (200, 1)))
    ballots = rules.cast(found, lambda distances: weights, 3)
    assert (rules.winners(ballots, np.arange(3), 3) == 1).all()
    assert (rules.shares(ballots, np.arange(3), 3).argmax(axis=1) == 1).all()


def test_random_ties_are_fair():
    ballots = rules.cast(one_query([1, 2, 3]), "uniform")
    drawn = [rules.winners(ballots, np.arange(3), 3, "random", seed)[0] for seed in range(900)]
    assert_allclose(np.bincount(drawn), 300, atol=50)


@pytest.mark.parametrize("weighting", [*rules.WEIGHTINGS, lambda distances: np.exp(-distances)])
def test_sweep_equals_a_search_for_each_k(found, labels, weighting):
    ks, values = [5, 1, 8, 2], np.random.default_rng(2).normal(size=(50, 2))
    options = {"columns": 3, "row_weights": np.arange(50) % 4 / 3}
    for position, k in enumerate(ks):
        size = rules.search_size(k, weighting)
        smaller = Neighbors.from_table(*(table[:, :size] for table in found.table()))
        ballots = rules.cast(smaller, weighting, k, **options)
        swept = rules.sweep_means(found, weighting, ks, values, **options)
        assert_array_equal(swept[position], rules.means(ballots, values))
        for tie_break in rules.TIE_BREAKS:
            swept = rules.sweep_winners(found, weighting, ks, labels, CLASSES, tie_break, 7, **options)
            assert_array_equal(swept[position], rules.winners(ballots, labels, CLASSES, tie_break, 7))


U, RANKS = np.array([0.1, 0.4, 0.8]), np.arange(1, 4)
KERNELS = {
    "triangular": 1 - U,
    "epanechnikov": 1 - U**2,
    "biweight": (1 - U**2) ** 2,
    "triweight": (1 - U**2) ** 3,
    "cosine": np.cos(np.pi * U / 2),
    "gaussian": norm.pdf(-norm.ppf(1 / 8) * U),
    "rank": 4 - RANKS,
    "optimal": 3 - 2 / 3**0.5 * (RANKS**1.5 - (RANKS - 1) ** 1.5),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_formulas(name):
    assert_allclose(rules.cast(one_query([1, 4, 8, 10]), name, 3, columns=4).weights, KERNELS[name])
    for distance in (0, 5):
        assert rules.cast(one_query([distance] * 4), name, 3).weights.tolist() == [1, 1, 1]


def test_mean_and_spread_of_a_ragged_result():
    found = Neighbors(np.array([1.0, 2, 4, np.nan, 3]), np.array([0, 1, 2, 3, 1]), np.array([0, 4, 4, 5]))
    ballots, values = rules.cast(found, "distance"), np.array([10.0, 20, 60, 1000])
    assert_allclose(rules.means(ballots, values), [20, np.nan, 20])
    assert_allclose(rules.spreads(ballots, values), [np.sqrt(500 / 1.75), np.nan, 0], atol=1e-12)
    assert rules.winners(ballots, np.arange(4), 4).tolist() == [0, -1, 1]


def test_an_exact_match_of_no_weight_does_not_silence_the_rest():
    ballots = rules.cast(one_query([0, 1, 2]), "distance", 3, row_weights=np.array([0.0, 1, 1]))
    assert ballots.weights.tolist() == [0, 1, 0.5]


@pytest.mark.parametrize(
    ("weighting", "message"),
    [("nearest", "one of uniform"), (np.negative, "negative"), (np.sum, "one weight for each")],
)
def test_bad_weightings_are_named(weighting, message):
    with pytest.raises(ValueError, match=message):
        rules.cast(one_query([1, 2]), weighting, 2)
