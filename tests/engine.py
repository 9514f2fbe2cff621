"""What the tests of the search and of its kernels share: hard tables, comparisons and fresh processes."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import Index
from nearkin.kernels.compiler.instructions import available, chosen
from nearkin.search.backends.direct import Direct

DENSE_BACKENDS = ["exhaustive", "tree", "scan"]
BACKENDS = [*DENSE_BACKENDS, "sparse"]
# A CPU with a wide tile of its own leaves the portable one, which is slow to compile, to the long tests.
_WIDE = pytest.param("portable512", marks=[pytest.mark.long] * (chosen().lanes == 16))
INSTRUCTION_SETS = [*(name for name in available() if name != "portable512"), _WIDE]
LARGE = 1700  # rows; from 1,500 on, the scan tries each coding in turn, and orders rows into regions


def _picks(rng, rows, choices):
    return choices[rng.integers(len(choices), size=rows)]


# Each makes a table from a generator and normal noise of the right shape.
KINDS = {
    "normal": lambda rng, noise: noise,
    "copies": lambda rng, noise: _picks(rng, len(noise), noise[:9]),
    "grid": lambda rng, noise: noise.round(),
    "tenths": lambda rng, noise: (2 * noise).round() / 10,  # ties on paper, which rounding breaks
    "offset": lambda rng, noise: noise + 1e6,
    "heavy tails": lambda rng, noise: rng.standard_cauchy(noise.shape) ** 3,
    "constant columns": lambda rng, noise: np.where(np.arange(noise.shape[1]) % 3, 3.3, noise),
    "unequal columns": lambda rng, noise: noise * np.logspace(-6, 6, noise.shape[1]),
    "unequal rows": lambda rng, noise: noise * 10 ** rng.uniform(-14, 14, (len(noise), 1)),
    "clusters": lambda rng, noise: _picks(rng, len(noise), noise[:6]) + noise / 300,
    "specks": lambda rng, noise: _picks(rng, len(noise), noise[:4]) + noise * 1e-8,
    "lattice": lambda rng, noise: rng.integers(25, size=(len(noise), 2)) @ noise[:2],  # flat: regions prune
    "line": lambda rng, noise: np.arange(len(noise))[:, None] * noise[0],
    "parallel": lambda rng, noise: _picks(rng, len(noise), noise[:5]) * rng.integers(-2, 9, (len(noise), 1)),
    "mostly zeros": lambda rng, noise: (2 * noise).round() * (rng.random(noise.shape) < 0.1),
}


def draw(kind, rows, columns, dtype=np.float64, seed=0):
    """Training rows, and 40 queries: new rows, training rows, midpoints, far points and the origin."""
    rng = np.random.default_rng([seed, rows, columns])
    table = KINDS[kind](rng, rng.normal(size=(rows + 16, columns)))
    X, new = table[:rows].astype(dtype), table[rows:]
    old = _picks(rng, 24, X).astype(np.float64)
    far = new[:7] * np.logspace(1, 13, 7)[:, None]
    return X, np.vstack([new, old[:8], (old[8:16] + old[16:]) / 2, far, np.zeros(columns)])


def build(X, backend, metric="euclidean", n_jobs=None, **parameters):
    """An index on the named back end, which may be "sparse" or "direct"."""
    if backend == "direct":
        index = build(X, "exhaustive", metric, n_jobs, **parameters)
        return index._around(Direct(index.data, index._metric), index.data.dtype)
    if backend == "sparse":
        X, backend = sparse.csr_array(X), "auto"
    return Index(X, metric, metric_params=parameters, backend=backend, n_jobs=n_jobs)


def assert_same(found, expected):
    """Two `Neighbors` have the same bits."""
    assert_array_equal(found.offsets, expected.offsets)
    assert_array_equal(found.rows, expected.rows)
    assert_array_equal(found.distances, expected.distances)


def assert_agree(index, reference, Q, ks=(1, 10)):
    """Two indexes give the same bits for each k, and for radii that fall exactly on the k-th neighbours."""
    for k in ks:
        expected = reference.nearest(Q, k)
        assert_same(index.nearest(Q, k), expected)
        radii = np.nan_to_num(expected.table()[0][:, -1], nan=1, posinf=np.inf)
        assert_same(index.within(Q, radii), reference.within(Q, radii))


def start_python(code, *arguments, launcher=(), **environment):
    """A new process, which can import this module."""
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {"PYTHONPATH": os.pathsep.join(paths), **{k: str(v) for k, v in environment.items()}}
    return subprocess.Popen(
        [*launcher, sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """The output and the error stream of a process, which must succeed."""
    try:
        output, errors = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == 0, output + errors
    return output, errors


def run_python(code, *arguments, **environment):
    return finish(start_python(code, *arguments, **environment))
