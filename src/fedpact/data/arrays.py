"""Read an .npz file a piece at a time, so that it need not fit in memory."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fedpact.batches import batches, new_array
from fedpact.errors import InputError

MOST_ARRAY_BYTES = 2**40
MOST_EXPANSION = 200  # times its file, for arrays above `_ANY_EXPANSION` bytes. Real data packs far less.
_ANY_EXPANSION = 2**28


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """By their names in lower case. A pickle is never loaded."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            size = sum(member.file_size for member in members)
            if size > min(MOST_ARRAY_BYTES, max(_ANY_EXPANSION, MOST_EXPANSION * path.stat().st_size)):
                raise InputError(
                    f"{path} unpacks to {size / 2**20:,.0f} MiB. The limit is {MOST_EXPANSION} times a file's size. "
                    "If that is real data, save it with numpy.savez, which does not pack it."
                )
            return {m.filename.removesuffix(".npy").lower(): _read(archive.open(m), m.file_size) for m in members}
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except (ValueError, OSError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read. Save arrays of numbers or of str with numpy.savez.") from error


def _read(file: IO[bytes], size: int) -> NDArray[Any]:
    version = np.lib.format.read_magic(file)
    read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, by_columns, dtype = read_header(file)
    if dtype.hasobject or math.prod(shape) * dtype.itemsize > size:
        raise ValueError("a pickle, or a header that promises more than there is")
    flat = new_array([math.prod(shape)], dtype)
    for part in batches(len(flat), dtype.itemsize):
        flat[part] = np.frombuffer(file.read(flat[part].nbytes), dtype, len(flat[part]))
    return flat.reshape(shape, order="F" if by_columns else "C")
