"""Turn blocks into what a user gets back: lazy arrays, or NumPy's."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.task_spec import Task

from nearkin.search.cluster.blocks import Blocks


def table_form(k: int) -> tuple[np.ndarray, np.ndarray]:
    """The answer of a k search to no queries."""
    return np.empty((0, k)), np.empty((0, k), np.int64)


RAGGED_FORM = np.empty(0, object), np.empty(0, object)


def answers(blocks: Blocks, function: Callable[..., Any], *arguments: Any, form: Any, lazy: bool) -> Any:
    """Stack `function(block, *arguments)` of every block.

    `form` is the answer to no rows: an empty array, or a tuple or list of them. The result has that form.
    """
    single = isinstance(form, np.ndarray)
    forms = [form] if single else form
    results = blocks.map(_answer, function, forms, *arguments)
    arrays = [_as_dask_array(results, at, empty) for at, empty in enumerate(forms)]
    ready = arrays if lazy else dask.compute(*arrays)
    return ready[0] if single else type(form)(ready)


def _answer(block: Any, function: Callable[..., Any], forms: Any, *arguments: Any) -> Any:
    if not (block.shape[0] if hasattr(block, "shape") else len(block)):
        return forms
    result = function(block, *arguments)
    return [result] if isinstance(result, np.ndarray) else result


def _as_dask_array(results: Blocks, at: int, form: np.ndarray) -> da.Array:
    name, tasks = f"{results.keys[0][0]}{at}", dict(results.tasks)
    for number, result in enumerate(results.refs):
        key = (name, number, *(0,) * (form.ndim - 1))
        tasks[key] = Task(key, _pick, result, at, form.dtype)
    return da.Array(tasks, name, (results.sizes, *((size,) for size in form.shape[1:])), meta=form)


def _pick(result: Any, at: int, dtype: np.dtype) -> np.ndarray:
    return result[at].astype(dtype, copy=False)
