"""The container: an uncompressed ZIP file of one JSON document and ``.npy`` arrays."""

import json
import math
import struct
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from localmethods.arrays import AnyArray, Pieces
from localmethods.files import replacing

DOCUMENT = "model.json"

_ALIGNMENT = 64
_HEADER_BYTES = 30
_ZIP64_BYTES = 20
_PADDING_FIELD = 0xD935
_BYTES_AT_ONCE = 2**24


def begins_model(content: bytes) -> bool:
    """Return whether these bytes begin as `write_archive` begins a file."""
    return content.startswith(b"PK") and content.startswith(DOCUMENT.encode(), _HEADER_BYTES)


def is_model_file(path: Path) -> bool:
    """Return whether this is a model file, even one that is cut off."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return begins_model(stream.read(_HEADER_BYTES + len(DOCUMENT)))


def write_archive(path: Path, document: Any, arrays: Mapping[str, AnyArray | Pieces]) -> None:
    """Write the file, or leave any old one as it was. The same content gives the same bytes."""
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_entry(DOCUMENT), json.dumps(document, indent=1, allow_nan=False))
        for name, array in arrays.items():
            entry = _entry(name)
            # Aligned arrays can be mapped into memory as they lie.
            start = archive.start_dir + _HEADER_BYTES + len(name) + _ZIP64_BYTES + 4
            padding = -start % _ALIGNMENT
            entry.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
            with archive.open(entry, "w", force_zip64=True) as member:
                _write_array(member, array)


def _write_array(stream: IO[bytes], array: AnyArray | Pieces) -> None:
    header = {
        "descr": npy.dtype_to_descr(array.dtype),
        "fortran_order": False,
        "shape": array.shape,
    }
    npy.write_array_header_1_0(stream, header)
    for block in array.blocks if isinstance(array, Pieces) else [np.atleast_1d(array)]:
        step = max(1, _BYTES_AT_ONCE // max(block[:1].nbytes, 1))
        for start in range(0, len(block), step):
            stream.write(block[start : start + step].tobytes())


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o644 << 16
    return entry


class Archive:
    """An open file. Nothing that it says of its own sizes is believed beyond its length."""

    def __init__(self, stream: BinaryIO, is_mapped: bool) -> None:
        self._stream, self._is_mapped = stream, is_mapped
        self._unread = stream.seek(0, 2)
        self._zip = zipfile.ZipFile(stream)

    def _claim(self, name: str) -> zipfile.ZipInfo:
        entry = self._zip.getinfo(name)
        self._unread -= entry.file_size
        is_stored = entry.compress_type == zipfile.ZIP_STORED
        if not is_stored or entry.compress_size != entry.file_size or self._unread < 0:
            raise ValueError(f"{name} is compressed, or longer than the file")
        return entry

    def document(self) -> Any:
        """Return the JSON."""
        return json.loads(self._zip.read(self._claim(DOCUMENT)))

    def array(self, name: str) -> AnyArray:
        """Return an array whose checksum is right, mapped or in memory."""
        entry = self._claim(name)
        with self._zip.open(entry) as member:
            version = npy.read_magic(member)
            read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
            shape, is_by_column, dtype = read(member)
            header, size = member.tell(), math.prod(shape) * dtype.itemsize
            if (
                dtype.hasobject
                or is_by_column
                or header + size != entry.file_size
                or not dtype.itemsize
            ):
                raise ValueError(f"{name} is not a plain array of the stated size")
            content = np.empty(0 if self._is_mapped and size else size, np.uint8)
            for start in range(0, size, _BYTES_AT_ONCE):
                piece = np.frombuffer(member.read(_BYTES_AT_ONCE), np.uint8)
                if len(content):
                    content[start : start + _BYTES_AT_ONCE] = piece
        if len(content) == size:
            return content.view(dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
        self._stream.seek(entry.header_offset + _HEADER_BYTES - 4)
        skipped = sum(struct.unpack("<HH", self._stream.read(4)))
        offset = entry.header_offset + _HEADER_BYTES + skipped + header
        return np.memmap(self._stream, dtype, "r", offset, shape)
