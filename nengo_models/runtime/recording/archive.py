"""Arrays that grow row by row, and uncompressed .npz archives that are written and read without loading them."""

import io
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

COPY_BYTES = 2**20
LOCAL_HEADER = struct.Struct("<26xHH")  # A ZIP member's header, which ends with two lengths of further bytes.


def map_array(file: IO[bytes], dtype: np.dtype, shape: tuple[int, ...], offset: int = 0, order: Any = "C") -> NDArray:
    """Return a read-only array whose data stay in `file`."""
    return np.asarray(np.memmap(file, dtype, "r", offset, shape, order)) if all(shape) else np.empty(shape, dtype)


class ArrayBuffer:
    """Rows that are appended in memory, or to an unnamed file in `directory`."""

    def __init__(self, dtype: Any, row_shape: tuple[int, ...], directory: Path | None) -> None:
        self.dtype, self.row_shape, self.row_count = np.dtype(dtype), row_shape, 0
        self.file: IO[bytes] = io.BytesIO() if directory is None else tempfile.TemporaryFile(dir=directory)  # noqa: SIM115

    @property
    def shape(self) -> tuple[int, ...]:
        return self.row_count, *self.row_shape

    def append_rows(self, rows: NDArray) -> int:
        """Append `rows`, and return their size in bytes."""
        byte_count = self.file.write(np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8).data)
        self.row_shape, self.row_count = rows.shape[1:], self.row_count + len(rows)
        return byte_count

    def get_array(self) -> NDArray:
        """Return the rows without copying them. The array stays valid after `file` is closed."""
        if isinstance(self.file, io.BytesIO):
            return np.frombuffer(self.file.getvalue(), self.dtype, np.prod(self.shape)).reshape(self.shape)
        self.file.flush()
        return map_array(self.file, self.dtype, self.shape)


def write_archive(file: IO[bytes], arrays: Mapping[str, NDArray | ArrayBuffer]) -> None:
    """Write what `numpy.savez` would."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if isinstance(array, ArrayBuffer):
                    header = {"descr": np.lib.format.dtype_to_descr(array.dtype), "fortran_order": False}
                    np.lib.format.write_array_header_1_0(member, header | {"shape": array.shape})
                    array.file.seek(0)
                    shutil.copyfileobj(array.file, member, COPY_BYTES)
                else:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def map_archive(path: Path) -> dict[str, NDArray]:
    """Return the arrays of `write_archive`, mapped into memory."""
    arrays = {}
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            file.seek(member.header_offset)
            file.seek(sum(LOCAL_HEADER.unpack(file.read(LOCAL_HEADER.size))), io.SEEK_CUR)
            np.lib.format.read_magic(file)
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
            if dtype.hasobject:
                raise ValueError(f"{member.filename} holds Python objects")
            array = map_array(file, dtype, shape, file.tell(), "F" if is_fortran else "C")
            arrays[member.filename.removesuffix(".npy")] = array
    return arrays
