"""The decorators that compile our code, and the disk cache behind them."""

import contextlib
import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from nearkin.kernels.indexing import Compiler

Array = np.ndarray
Compiled = Callable[..., Any]

_DIGEST_BYTES = hashlib.sha256().digest_size
# Compiled code never allocates, so it need not count references, which would take a lock for every slice.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": Compiler,
}


def kernel(function: Compiled, nogil: bool = True) -> Compiled:
    """Compile a serial function that Python calls, without the GIL, and cache it on disk."""
    dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
    dispatcher._cache = _DiskCache(f"{function.__module__}.{function.__qualname__}")
    return dispatcher


kernel_with_gil = partial(kernel, nogil=False)


def kernel_for(variant: str) -> Callable[[Compiled], Compiled]:
    """`kernel` for a closure. The variant names what it closes over, in the cache and for the linker."""

    def decorate(function: Compiled) -> Compiled:
        function.__qualname__ = f"{function.__name__}_{variant}"
        return kernel(function)

    return decorate


def step(function: Compiled) -> Compiled:
    """Compile a function that only kernels call."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


class _DiskCache(NullCache):
    """One checksummed file for each signature, keyed on all of this package.

    Numba's own cache misses edits to a callee in another file, raises on a truncated file, and shares an
    index file between signatures, for which processes that start together race.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            content = self._path(signature, context.codegen()).read_bytes()
            digest, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
            if hashlib.sha256(payload).digest() == digest:
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(payload))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.codegen)
        payload = numba.core.serialize.dumps(compiled._reduce())
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(hashlib.sha256(payload).digest() + payload)
            Path(draft.name).replace(path)

    def _path(self, signature: Any, codegen: Any) -> Path:
        target = (str(signature), codegen.magic_tuple(), getattr(numba.config, "BOUNDSCHECK", None))
        return _folder() / f"{self._name}-{_fingerprint(target)}"


@cache
def _folder() -> Path:
    root = os.environ.get("NEARKIN_CACHE_DIR") or platformdirs.user_cache_dir("nearkin")
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return Path(root) / _fingerprint((sources, sys.version, numba.__version__, np.__version__))


def _fingerprint(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


@cache
def _announce_compiling() -> None:
    logging.getLogger("nearkin").warning("nearkin: compiling for this processor; later runs skip this.")
