"""Train an embedding's weights, so that rows are well predicted by a soft vote of the others.

Each step draws some rows, and predicts the first of them from the rest with weights softmax(-distance). Rows
of the same group never vote, and in forward tuning only earlier ones do. Training stops when held-out rows no
longer gain.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.descent import Adam
from nearkin.workflow.spaces.embedding import Weights

_DROPOUT = 0.05
_ADAM, _FIRST_STEP = Adam(0.9, 0.99, epsilon=1e-7, weight_decay=0.3), 0.016
_AVERAGING = 0.1  # The weights that are judged and kept are a moving average, which is steadier.
_CHECK_EVERY, _PATIENCE = 25, 4
_CHECK_VOTERS = 1_500
_SMOOTHING = 0.002  # is added to the right class's share, so that one hopeless row does not rule the log loss


class Budget(NamedTuple):
    """How many networks are trained, their size, and the rows and the most steps of their training."""

    networks: int
    hidden: int
    axes: int
    batch: int
    steps: int


class Examples(NamedTuple):
    """Rows' inputs as float32, and their targets: class numbers, or standardised values."""

    inputs: np.ndarray
    targets: np.ndarray


def train(
    known: Examples, rows: Rows, held_out: Examples, budget: Budget, seed: int, check: Callable[[], None]
) -> Weights:
    """Return the weights that did best on the held-out rows. `rows` are the known ones."""
    rng = np.random.default_rng(seed)
    weights = _first_weights(known.inputs, budget, rng)
    average = [np.zeros_like(part) for part in weights]
    best, least_loss, best_step = weights, np.inf, 0
    rates = [_FIRST_STEP * min(1, n / 10) * (1 - 0.7 * n / budget.steps) for n in range(1, budget.steps + 1)]

    by_row = np.ascontiguousarray(known.inputs)  # Batches are slow to draw from inputs stored by column.

    def gradient_at(step: int) -> Weights:
        batch, barred = _draw(rows, budget.batch, step, rng)
        return gradient(weights, Examples(by_row[batch], known.targets[batch]), barred, rng)

    for step in _ADAM.descend(weights, gradient_at, rates):
        for part, kept in zip(weights, average, strict=True):
            kept += max(_AVERAGING, 1 / step) * (part - kept)
        if step % _CHECK_EVERY == 0:
            check()
            if (loss := _loss(Weights(*average), known, held_out)) < least_loss:
                best, least_loss, best_step = Weights(*map(np.copy, average)), loss, step
            elif step - best_step >= _PATIENCE * _CHECK_EVERY:
                break
    return best


def gradient(
    weights: Weights, batch: Examples, barred: np.ndarray, rng: np.random.Generator | None
) -> Weights:
    """The derivatives of the loss of the batch's first rows. `barred` marks who may not vote for each."""
    inputs, targets, asked = *batch, len(barred)
    hidden = inputs @ weights.first + weights.bias
    active = (hidden > 0).astype(hidden.dtype)
    if rng:
        active *= (rng.integers(256, size=hidden.shape, dtype=np.uint8) >= 256 * _DROPOUT) * np.float32(
            1 / (1 - _DROPOUT)
        )
    hidden *= active
    points = inputs @ weights.direct + hidden @ weights.second
    distances = _distances(points[:asked], points)
    distances[barred] = 1e4
    votes = _softmax(distances)
    if targets.dtype.kind == "i":
        agree = (targets[:asked, None] == targets).astype(votes.dtype)
        right = np.einsum("ij,ij->i", votes, agree)[:, None]
        by_distance = votes * (agree - right) / (right + _SMOOTHING)
    else:
        predicted = (votes @ targets)[:, None]
        by_distance = votes * (targets - predicted) * (2 * (targets[:asked, None] - predicted))
    pull = by_distance / (distances * asked)
    by_point = pull.sum(axis=0)[:, None] * points - pull.T @ points[:asked]
    by_point[:asked] += pull.sum(axis=1)[:, None] * points[:asked] - pull @ points
    by_hidden = by_point @ weights.second.T * active
    return Weights(inputs.T @ by_point, inputs.T @ by_hidden, by_hidden.sum(axis=0), hidden.T @ by_point)


def _draw(rows: Rows, size: int, step: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A batch, and for each of its first rows which of its rows are barred from voting."""
    if not rows.steps:
        batch = rng.choice(len(rows), min(size, len(rows)), replace=False)
        return batch, rows.groups[batch[: size // 2], None] == rows.groups[batch]
    learning, checked = rows.steps[step % len(rows.steps)]
    batch = np.concatenate([rng.choice(checked, size // 2), rng.choice(np.flatnonzero(learning), size)])
    return batch, np.tile(np.arange(len(batch)) < size // 2, (size // 2, 1))


def _first_weights(inputs: np.ndarray, budget: Budget, rng: np.random.Generator) -> Weights:
    width, scale = inputs.shape[1], 2 / (np.sqrt(inputs.var(axis=0).sum()) or 1)
    parts = (
        rng.normal(size=(width, budget.axes)) * 0.3 * scale,
        rng.normal(size=(width, budget.hidden)) * scale,
        np.zeros(budget.hidden),
        rng.normal(size=(budget.hidden, budget.axes)) * 0.3 / np.sqrt(budget.hidden),
    )
    return Weights(*(part.astype(np.float32) for part in parts))


def _loss(weights: Weights, known: Examples, held_out: Examples) -> float:
    def points(inputs: np.ndarray) -> np.ndarray:
        return inputs @ weights.direct + (inputs @ weights.first + weights.bias).clip(0) @ weights.second

    votes = _softmax(_distances(points(held_out.inputs), points(known.inputs[:_CHECK_VOTERS])))
    targets = known.targets[:_CHECK_VOTERS]
    if targets.dtype.kind == "i":
        return float(
            -np.log((votes * (held_out.targets[:, None] == targets)).sum(axis=1) + _SMOOTHING).mean()
        )
    return float(np.square(votes @ targets - held_out.targets).mean())


def _distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    squares = queries @ (-2 * points.T)
    squares += np.square(points).sum(axis=1)
    squares += np.square(queries).sum(axis=1)[:, None]
    return np.sqrt(np.maximum(squares, 1e-4, out=squares), out=squares)


def _softmax(distances: np.ndarray) -> np.ndarray:
    # The floor keeps far rows' votes from becoming subnormal numbers, which are slow.
    votes = np.exp(np.maximum(distances.min(axis=1, keepdims=True) - distances, -30))
    votes /= votes.sum(axis=1, keepdims=True)
    return votes
