"""The decorators that compile our code, and the disk cache behind them."""

import contextlib
import hashlib
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from nearkin import kernels
from nearkin.kernels.compiler.indexing import Compiler

Array = np.ndarray
Compiled = Callable[..., Any]
# Python hands a kernel `tuple(record)`, and the kernel names the fields again with `Record(*fields)`, at no
# cost. Numba takes 0.4 µs longer to recognise a NamedTuple, and a whole search for one row takes 10 µs.
Fields = tuple[Any, ...]

_DIGEST_BYTES = hashlib.sha256().digest_size
# Compiled code never allocates, so it need not count references, which would take a lock for every slice.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": Compiler,
}


def kernel(function: Compiled) -> Compiled:
    """Compile a serial function that Python calls, without the GIL, and cache it on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _DiskCache(f"{function.__module__}.{function.__qualname__}")
    return dispatcher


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
        if folder := _folder():
            with contextlib.suppress(OSError):
                content = (folder / self._file_name(signature, context.codegen())).read_bytes()
                digest, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
                if hashlib.sha256(payload).digest() == digest:
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if folder := writable_folder():
            payload = numba.core.serialize.dumps(compiled._reduce())
            draft = folder / uuid.uuid4().hex  # `tempfile` would make it unreadable to other users
            with contextlib.suppress(OSError):
                try:
                    draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                    draft.replace(folder / self._file_name(signature, compiled.codegen))
                finally:
                    draft.unlink(missing_ok=True)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        target = (str(signature), codegen.magic_tuple(), getattr(numba.config, "BOUNDSCHECK", None))
        return f"{self._name}-{_fingerprint(target)}"


@cache
def _folder() -> Path | None:
    """The folder for this version of the kernels, or None if nothing says where it is."""
    if not (root := os.environ.get("NEARKIN_CACHE_DIR") or _user_cache()):
        return None
    package = Path(kernels.__file__).parent
    sources = {path.relative_to(package).as_posix(): path.read_bytes() for path in package.rglob("*.py")}
    return Path(root) / _fingerprint(
        (sorted(sources.items()), sys.version, numba.__version__, np.__version__)
    )


def _user_cache() -> Path | None:
    """None for a user with no home. The files are pickles, so a folder that others can write will not do."""
    try:
        root = Path(platformdirs.user_cache_dir("nearkin"))
    except RuntimeError:
        return None
    return root if root.is_absolute() else None  # older platformdirs leaves the "~" in


def writable_folder() -> Path | None:
    """The cache's folder, which it makes if need be, or None if kernels cannot be kept."""
    if folder := _folder():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            return folder if os.access(folder, os.W_OK) else None
    return None


def _fingerprint(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


@cache
def _announce_compiling() -> None:
    later = (
        "later runs skip this"
        if writable_folder()
        else "set NEARKIN_CACHE_DIR to a folder that you can write, and later runs will skip this"
    )
    logging.getLogger("nearkin").warning("nearkin: compiling for this processor; %s.", later)
