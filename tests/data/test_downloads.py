import gzip
import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from helpers import idx_bytes

import fedpact
from fedpact.data import named

IMAGES, LABELS = np.arange(12 * 6).reshape(12, 2, 3), np.arange(12) % 3 + 1


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server with tiny stand-ins for MNIST and EMNIST."""
    folder = tmp_path / "mirror"
    folder.mkdir()
    files = {file: idx_bytes(IMAGES if "images" in file else LABELS) for file in named.CHECKSUMS["mnist"]}
    with zipfile.ZipFile(folder / "gzip.zip", "w") as archive:
        for file, content in files.items():
            (folder / file).write_bytes(content)
            archive.writestr(f"gzip/emnist-letters-{file.replace('t10k', 'test')}", content)
    sums = {file: hashlib.md5(gzip.decompress(content)).hexdigest() for file, content in files.items()}
    packed = {"gzip.zip": hashlib.md5((folder / "gzip.zip").read_bytes()).hexdigest()}
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(
            named, "ADDRESSES", dict.fromkeys(named.ADDRESSES, f"http://127.0.0.1:{server.server_port}/")
        )
        monkeypatch.setattr(named, "CHECKSUMS", {"mnist": sums, "emnist": packed})
        monkeypatch.setenv("FEDPACT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_a_data_set_is_downloaded_once(mirror):
    first = named.load_named("mnist")
    for file in mirror.iterdir():
        file.unlink()
    assert named.load_named("mnist").fingerprints() == first.fingerprints()
    assert (first.test.features[:, 0] == IMAGES).all()


def test_emnist_is_transposed_and_its_letters_count_from_one(mirror):
    data = named.load_named("emnist-letters")
    assert (data.test.features[:, 0] == IMAGES.transpose(0, 2, 1)).all()
    assert [data.encoder.classes[label] for label in data.test.labels[:3]] == ["a", "b", "c"]


@pytest.mark.parametrize("content", [idx_bytes(IMAGES)[:-20], idx_bytes(IMAGES + 1), b"<html>", None])
def test_a_bad_download_is_not_kept_and_the_message_says_what_to_put_where(mirror, tmp_path, content):
    file = mirror / "train-images-idx3-ubyte.gz"
    file.unlink() if content is None else file.write_bytes(content)
    with pytest.raises(fedpact.FedpactError, match=r"put train-images.*t10k-labels.* into .*datasets/mnist"):
        named.load_named("mnist")
    assert list((tmp_path / "cache/datasets/mnist").iterdir()) == []


def test_packed_files_in_the_cache_need_no_download(mirror, tmp_path):
    (tmp_path / "cache/datasets").mkdir(parents=True)
    mirror.rename(tmp_path / "cache/datasets/mnist")
    assert (named.load_named("mnist").test.features[:, 0] == IMAGES).all()
