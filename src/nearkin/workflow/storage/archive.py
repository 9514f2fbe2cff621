"""The container of a model file: a ZIP archive of one JSON document and NumPy arrays."""

import copy
import io
import json
import zipfile
from typing import Any, BinaryIO

import numpy as np

MAX_UNPACKED_BYTES = 16 << 30
MAX_JSON_BYTES = 512 << 20

_DOCUMENT = "model.json"


class TooLargeError(ValueError):
    """The archive would unpack to more than the limits allow."""


def pack(file: BinaryIO, document: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Write the archive. It holds no date, so the same content gives the same bytes."""
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    _check_sizes(len(text), len(text) + sum(128 + 8 * array.size for array in arrays.values()))
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_DOCUMENT, "w") as member:
            member.write(text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                stored = np.ascontiguousarray(array, "<f8" if array.dtype.kind == "f" else "<i8")
                np.lib.format.write_array(member, stored, version=(1, 0), allow_pickle=False)


class Archive:
    """Reads the parts of an archive, never allocating more than its directory declares."""

    def __init__(self, file: BinaryIO) -> None:
        self._zip, self._folder = zipfile.ZipFile(file), ""
        _check_sizes(
            self._zip.getinfo(_DOCUMENT).file_size, sum(part.file_size for part in self._zip.filelist)
        )

    def folder(self, name: str) -> Archive:
        """The same archive, reading its arrays from a folder."""
        inner = copy.copy(self)
        inner._folder += name
        return inner

    def __contains__(self, array: str) -> bool:
        return f"{self._folder}{array}.npy" in self._zip.namelist()

    def document(self) -> Any:
        """The JSON document."""
        return json.loads(self._read(_DOCUMENT))

    def array(self, name: str, kind: type, *shape: int | None) -> np.ndarray:
        """A read-only array that must have this type and shape, where None stands for any length."""
        content = self._read(f"{self._folder}{name}.npy")
        header = io.BytesIO(content)
        np.lib.format.read_magic(header)
        found, by_column, dtype = np.lib.format.read_array_header_1_0(header)
        fits = len(found) == len(shape) and all(
            want in (None, got) for want, got in zip(shape, found, strict=True)
        )
        if not fits or by_column or dtype != np.dtype(kind).newbyteorder("<"):
            raise ValueError(f"{name} has the wrong type or shape")
        return np.frombuffer(content, dtype, offset=header.tell()).reshape(found)

    def positions(self, name: str, limit: int, count: int | None) -> np.ndarray:
        """Whole numbers below `limit`. Compiled code indexes with them unchecked."""
        positions = self.array(name, np.int64, count)
        require(positions.min() >= 0 and positions.max() < limit, name)
        return positions

    def _read(self, name: str) -> bytes:
        part = self._zip.getinfo(name)
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is packed in an unknown way")
        with self._zip.open(part) as member:
            return member.read(part.file_size)


def require(holds: bool, what: str) -> None:
    """Refuse a part of the file unless something holds for it."""
    if not holds:
        raise ValueError(f"{what} is not valid")


def check_size(what: str, size: int, limit: int = MAX_UNPACKED_BYTES) -> None:
    """Refuse something of `size` bytes if that is over the limit."""
    if size > limit:
        raise TooLargeError(
            f"The {what} takes {size >> 20:,} MiB unpacked; the limit is {limit >> 20:,} MiB."
        )


def _check_sizes(document: int, total: int) -> None:
    check_size("model", total)
    check_size("model's JSON", document, MAX_JSON_BYTES)
