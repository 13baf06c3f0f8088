"""Fetch a named data set's files once. Only a file with the right checksum is kept."""

import gzip
import io
import shutil
import zlib
from pathlib import Path
from typing import Any

from fedpact.errors import FedpactError


def download(address: str, folder: Path, md5: str) -> None:
    """Save `address` in `folder`, where it appears only once all of it has arrived and its checksum is right.

    A .gz file is saved unpacked, and `md5` is the checksum of that, since mirrors compress differently.
    """
    import pooch  # slow to load

    pooch.get_logger().setLevel("WARNING")  # the caller tells of progress
    fetch = pooch.HTTPDownloader(timeout=30, chunk_size=2**20)

    def fetch_and_unpack(url: str, target: str, _: Any) -> None:
        packed = io.BytesIO()
        fetch(url, packed, None)
        packed.seek(0)
        with gzip.open(packed) as content, Path(target).open("wb") as file:
            shutil.copyfileobj(content, file)

    name = address.rpartition("/")[2]
    downloader = fetch_and_unpack if name.endswith(".gz") else fetch
    try:
        pooch.retrieve(address, f"md5:{md5}", name.removesuffix(".gz"), folder, downloader=downloader)
    except (OSError, EOFError, zlib.error) as error:
        raise FedpactError(f"{address} could not be downloaded whole ({error}).") from error
    except ValueError as error:
        raise FedpactError(f"{address} could not be downloaded whole (its checksum is wrong).") from error
