"""An index as the content and the arrays of a file: its rows, its options, and what it built from them."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.bits.planes import WIDEST, planes_shape
from nearkin.search import checks
from nearkin.search.backends.base import Backend
from nearkin.search.backends.bits import Bits
from nearkin.search.backends.parallel import Parallel, with_parallel_rows
from nearkin.search.files import structures
from nearkin.search.files.container import Reader, require
from nearkin.search.metrics import Metric, find_metric
from nearkin.search.transforms import Directions, Lifted

# Fitting these would read every row.
_TRANSFORMS: dict[str, Any] = {"directions": Directions, "lifted": Lifted}


def plain_options(options: dict[str, Any]) -> dict[str, Any]:
    """The options of an index as JSON holds them. Its threads belong to the process, not to the file."""
    if callable(options["metric"]) or options["metric"] == "pyfunc":
        raise ValueError("A file holds no code, so it cannot hold a function as the metric. Use pickle.")
    parameters = {
        name: None if value is None else np.asarray(value, np.float64).tolist()
        for name, value in options["metric_params"].items()
    }
    kept = {name: options[name] for name in ("metric", "packed", "backend")}
    return kept | {"metric_params": parameters, "usual_k": int(options["usual_k"])}


def plain_names(columns: list[Any] | None) -> list[Any] | None:
    """Column names, unless JSON would change some."""
    return columns if columns and all(type(name) in (str, int, float) for name in columns) else None


def describe(backend: Backend, dtype: np.dtype) -> tuple[dict[str, Any], dict[str, Any]]:
    """The content and the arrays of a back end whose rows were given in this type."""
    backend = backend.settled()
    backend = backend.inner if isinstance(backend, Parallel) else backend
    data, transform = backend.data, backend.metric.transform
    structure, arrays = structures.describe(backend)
    content = {"shape": list(data.shape), "structure": structure}
    if sparse.issparse(data):
        return content, {"values": _plain(data.data), "columns": data.indices, "starts": data.indptr}
    if isinstance(backend, Bits) and not isinstance(data, np.ndarray):
        return content, {"planes": backend.planes}
    for name, kind in _TRANSFORMS.items():
        if isinstance(transform, kind):
            content["transform"] = {"kind": name, **asdict(transform)}
    return content, {"rows": _Converted(data, dtype), **arrays}


def _plain(values: np.ndarray) -> np.ndarray:
    return values if values.dtype.kind == "f" else values.astype(np.float64)


class _Converted:
    """Rows that take a type only as they are sliced, so that saving holds no copy of them all."""

    def __init__(self, rows: Any, dtype: np.dtype) -> None:
        self._rows, self._dtype, self.shape = rows, dtype, rows.shape

    def __getitem__(self, span: slice) -> np.ndarray:
        return self._rows[span].astype(self._dtype, copy=False)


def restore(reader: Reader, threads: int) -> tuple[Any, Backend | None]:
    """The rows, and their back end if the file holds one that will do."""
    content, options = reader.content, reader.content["options"]
    rows, width = shape = content["shape"]
    require(
        all(type(size) is int for size in shape) and 0 < rows <= checks.MOST_ROWS and width > 0,
        "it has no rows",
    )
    record = find_metric(options["metric"], options["metric_params"], options["packed"])
    if "values" in reader:
        values, starts = reader.array("values", None, None), reader.array("starts", None, rows + 1)
        X = sparse.csr_array(
            (values, reader.array("columns", None, len(values)), starts), shape=(rows, width)
        )
        return X, None
    if "planes" in reader:
        bits = width * (8 if record.packed else 1)
        require(record.ratio and bits <= WIDEST, "its metric has no such back end")
        planes = reader.array("planes", np.uint8, *planes_shape(rows, -(-bits // 8)), is_bulk=True)
        backend = Bits(np.asarray(planes), (rows, width), record)
        backend.metric = _configured(record, backend.data, content)
        return backend.data, backend
    X = reader.array("rows", None, rows, width, is_bulk=True)
    require(X.dtype == checks.storage_type(X.dtype), "rows has the wrong type")
    if not structures.is_usable(content["structure"]):
        return X, None
    X = np.asarray(X)
    if record.check:
        record.check(X[:1])
    metric = _configured(record, X, content)
    return X, with_parallel_rows(structures.restore(reader, content["structure"], X, metric), threads)


def _configured(record: Metric, X: Any, content: dict[str, Any]) -> Metric:
    if saved := content.get("transform"):
        kind = _TRANSFORMS[saved["kind"]]
        return replace(
            record, transform=kind(**{name: cast(saved[name]) for name, cast in kind.__annotations__.items()})
        )
    return record.configure(record, X, **content["options"]["metric_params"]) if record.configure else record
