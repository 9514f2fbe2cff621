"""The bytes of an index file: a prefix, then named arrays, then a JSON header that describes them.

A checksum covers the header and each array. Nothing in a file is code, and reading it runs none.
"""

import json
import math
import os
import shutil
import struct
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nearkin.search.execution.threads import spans

type FilePath = str | os.PathLike[str]

VERSION = 1
_MAGIC = b"\x89nearkin"
_PREFIX = struct.Struct("<8sIIQQ")  # the magic, the version, and the header's checksum, start and length
_ALIGNMENT = 64  # bytes, a line of the cache
_CHUNK = 2**22  # bytes that are written at once, and the largest array that is always verified
_TYPES = ("|u1", "|i1", "<f2", "<u4", "<i4", "<f4", "<i8", "<f8")


class Damaged(Exception):
    """A file does not hold what it should. `opened` reports it as a ValueError that names the file."""


def require(condition: Any, what: str) -> None:
    if not condition:
        raise Damaged(what)


def write(path: FilePath, content: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write a draft beside the file, and put it in the file's place only once it is whole and on the disk.

    An array may be anything with a `shape` whose slices are arrays.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"An index can only be saved to a regular file, which {os.fspath(path)} is not.")
    draft = target.with_name(f".nearkin-{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            file.seek(_PREFIX.size)
            entries = {name: _write_array(file, array) for name, array in arrays.items()}
            header, start = json.dumps({"content": content, "arrays": entries}).encode(), file.tell()
            file.write(header)
            file.seek(0)
            file.write(_PREFIX.pack(_MAGIC, VERSION, zlib.crc32(header), start, len(header)))
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:  # The draft's name would mean nothing to the user.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _write_array(file: BinaryIO, array: Any) -> dict[str, Any]:
    file.write(bytes(-file.tell() % _ALIGNMENT))
    start, checksum, dtype = file.tell(), 0, array[:0].dtype.newbyteorder("<")
    for span in spans(array.shape[0], 1 + _CHUNK // (dtype.itemsize * math.prod(array.shape[1:]) or 1)):
        chunk = np.ascontiguousarray(array[span], dtype).reshape(-1).view(np.uint8).data
        file.write(chunk)
        checksum = zlib.crc32(chunk, checksum)
    return {"type": dtype.str, "shape": list(array.shape), "start": start, "checksum": checksum}


class Reader:
    """An open file: its `content`, and its arrays by name."""

    def __init__(self, file: BinaryIO, mmap: bool, verify: bool) -> None:
        self._file, self._verifies_all, prefix = file, verify, file.read(_PREFIX.size)
        require(len(prefix) == _PREFIX.size, "it is cut short")
        *_, checksum, self._end, length = _PREFIX.unpack(prefix)
        require(self._end + length == os.fstat(file.fileno()).st_size, "it is cut short, or has grown")
        file.seek(self._end)
        header = file.read(length)
        require(zlib.crc32(header) == checksum, "its header fails its checksum")
        parsed = json.loads(header)
        self.content: dict[str, Any] = parsed["content"]
        self._entries: dict[str, Any] = parsed["arrays"]
        self._map = np.memmap(file, np.uint8, "r") if mmap else None

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def array(self, name: str, dtype: Any, *shape: int | None, is_bulk: bool = False) -> np.ndarray:
        """The array of this name, which must have this type and shape. None stands for any.

        Bulk arrays hold only values, never positions. They alone are mapped, and may go unverified.
        """
        entry = self._entries[name]
        kind, sizes, start = entry["type"], entry["shape"], entry["start"]
        require(kind in _TYPES and (dtype is None or np.dtype(kind) == dtype), f"{name} has the wrong type")
        require(
            all(type(number) is int and number >= 0 for number in (start, *sizes)), f"{name} has no place"
        )
        fits = len(sizes) == len(shape) and all(a in (None, b) for a, b in zip(shape, sizes, strict=True))
        require(fits, f"{name} has the wrong shape")
        size = math.prod(sizes) * np.dtype(kind).itemsize
        require(start % _ALIGNMENT == 0 and start + size <= self._end, f"{name} lies outside it")
        if is_bulk and self._map is not None:
            octets: np.ndarray = self._map[start : start + size]
        else:
            octets = np.empty(size, np.uint8)
            self._file.seek(start)
            require(self._file.readinto(octets.data) == size, "it is cut short")  # type: ignore[attr-defined]
        if self._verifies_all or not is_bulk or size <= _CHUNK:
            require(zlib.crc32(octets.data) == entry["checksum"], f"{name} fails its checksum")
        return octets.view(kind).reshape(sizes)


@contextmanager
def opened(path: FilePath, kind: str, mmap: bool, verify: bool | None) -> Iterator[Reader]:
    """Open a file of this class. Whatever in the block finds it wrong raises a ValueError that names it."""
    name = os.fspath(path)
    with Path(path).open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise ValueError(f"{name} is not an index file of nearkin, or its start is damaged.")
        if (version := int.from_bytes(file.read(4), "little")) != VERSION:
            raise ValueError(f"{name} has format version {version}. It is damaged, or from a newer nearkin.")
        file.seek(0)
        try:
            reader = Reader(file, mmap, not mmap if verify is None else verify)
            if (saved := reader.content["class"]) != kind:
                raise ValueError(f"{name} was saved by {saved}, so open it with nearkin.{saved}.load.")
            yield reader
        except Damaged as error:
            raise ValueError(f"{name} is damaged: {error}.") from None
        except (LookupError, TypeError, AttributeError, OverflowError, json.JSONDecodeError) as error:
            raise ValueError(f"{name} is damaged: its header does not describe an index.") from error
