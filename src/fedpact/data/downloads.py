"""Fetch a named data set's files once. Only a file with the right checksum is kept."""

import gzip
import hashlib
import http.client
import os
import shutil
import urllib.request
import zlib
from pathlib import Path

from fedpact.errors import FedpactError


def download(address: str, path: Path, md5: str) -> None:
    """Save `address` to `path`, which appears only once the whole file has arrived and its checksum is right.

    `md5` is the checksum of the content: a .gz file is unpacked first, since mirrors compress differently.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with urllib.request.urlopen(address, timeout=30) as source, partial.open("wb") as target:
            shutil.copyfileobj(source, target)
        with gzip.open(partial) if path.suffix == ".gz" else partial.open("rb") as content:
            if hashlib.file_digest(content, "md5").hexdigest() != md5:
                raise ValueError("its checksum is wrong")
        partial.replace(path)
    except (OSError, EOFError, ValueError, zlib.error, http.client.HTTPException) as error:
        raise FedpactError(f"{address} could not be downloaded whole ({error}).") from error
    finally:
        partial.unlink(missing_ok=True)
