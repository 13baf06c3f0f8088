"""A real link on loopback, with its nodes as threads of this process."""

import datetime
import hashlib
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from types import SimpleNamespace

from cohorts import home_of
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from fedpact.api import joining
from fedpact.flower.supernode import attend


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def in_a_thread(work, *arguments, **options):
    """A future for what `work` gives."""
    future = Future()

    def run():
        try:
            future.set_result(work(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future


def joined(path, home=None, **choices):
    """A future for `join` by the owner whose folder is at `path`."""
    return in_a_thread(joining.join, path, home or home_of(path), choices, True, False, False)


@contextmanager
def attending(address, certificate, identity, answer):
    """A node during the block. `answer` gets the job and the message's content."""
    ended = threading.Event()

    def reply_for_job(job):
        return SimpleNamespace(answer=lambda content: answer(job, content))

    node = in_a_thread(attend, address, certificate, identity, reply_for_job, lambda: not ended.is_set())
    try:
        yield node
    finally:
        ended.set()
    node.result(60)


class Authority:
    """An organisation's own, which issues certificates into `folder`."""

    def __init__(self, folder, name="Harbour"):
        self.folder, self.key = folder, ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        self.own = self._signed(self.name, self.key, x509.BasicConstraints(True, None), 9)

    def _signed(self, name, key, extension, days):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            self.name, name, key.public_key(), x509.random_serial_number(), now - 9 * day, now + days * day
        )
        return builder.add_extension(extension, True).sign(self.key, hashes.SHA256()).public_bytes(Encoding.PEM)

    def issue(self, host="localhost", days=9):
        """The files of a new chain and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        leaf = self._signed(x509.Name([]), key, x509.SubjectAlternativeName([x509.DNSName(host)]), days)
        chain = self.folder / f"{hashlib.sha256(leaf).hexdigest()[:8]}.pem"
        chain.write_bytes(leaf + self.own)
        chain.with_suffix(".key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        return chain, chain.with_suffix(".key")
