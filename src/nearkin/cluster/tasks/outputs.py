"""Turn blocks into what a user gets back: Dask arrays, or NumPy arrays."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.task_spec import Task

from nearkin.cluster.tasks.blocks import Blocks


def table_meta(k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `meta` of a search for k neighbours: its distances and rows for no queries."""
    return np.empty((0, k)), np.empty((0, k), np.int64)


RAGGED_META = np.empty(0, object), np.empty(0, object)


def answers(blocks: Blocks, function: Callable[..., Any], *arguments: Any, meta: Any, lazy: bool) -> Any:
    """Stack `function(block, *arguments)` of every block.

    As in Dask, `meta` is the answer to no rows: an empty array, or a tuple or list of them. The result has
    the same structure and types, and is computed at once unless `lazy`.
    """
    single = isinstance(meta, np.ndarray)
    metas = [meta] if single else meta
    results = blocks.map(_answer, function, metas, *arguments)
    arrays = [_as_dask_array(results, at, empty) for at, empty in enumerate(metas)]
    ready = arrays if lazy else dask.compute(*arrays)
    return ready[0] if single else type(meta)(ready)


def call_by_block(blocks: Blocks, replica: Blocks, method: str, *arguments: Any, meta: Any) -> Any:
    """Lazy arrays of what a method of a broadcast object returns for each block."""
    return answers(blocks, _call, replica, method, *arguments, meta=meta, lazy=True)


def _call(block: Any, model: Any, method: str, *arguments: Any) -> Any:
    return getattr(model, method)(block, *arguments)


def _answer(block: Any, function: Callable[..., Any], metas: Any, *arguments: Any) -> Any:
    if not (block.shape[0] if hasattr(block, "shape") else len(block)):
        return metas
    result = function(block, *arguments)
    return [result] if isinstance(result, np.ndarray) else result


def _as_dask_array(results: Blocks, at: int, meta: np.ndarray) -> da.Array:
    name, tasks = f"{results.keys[0][0]}{at}", dict(results.tasks)
    for number, result in enumerate(results.refs):
        key = (name, number, *(0,) * (meta.ndim - 1))
        tasks[key] = Task(key, _pick, result, at, meta.dtype)
    return da.Array(tasks, name, (results.sizes, *((size,) for size in meta.shape[1:])), meta=meta)


def _pick(result: Any, at: int, dtype: np.dtype) -> np.ndarray:
    return result[at].astype(dtype, copy=False)
