"""An owner's connection to a gate: TLS against one certificate, and Flower's proof of the node's key on each call."""

import hashlib
import ssl
from base64 import b64encode
from datetime import UTC, datetime

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.common.constant import TIMESTAMP_HEADER
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import public_key_to_bytes, sign_message

from fedpact.errors import FedpactError
from fedpact.identity import Identity
from fedpact.owner.files import split_address

CERTIFICATE_PATH = "/v1/certificate"
GATE_HEADER = "fedpact-gate-signature"
_THIS_MACHINE = ("127.0.0.1", "localhost", "[::1]")
_LONGEST_CERTIFICATE = 2**16
_TIMEOUT = httpx.Timeout(60, connect=10)  # seconds of silence, which is more than a gate holds a call


def wire_form(key: ec.EllipticCurvePublicKey) -> bytes:
    """A node's key as Flower sends it."""
    return public_key_to_bytes(key)


def trusting(certificate: bytes) -> ssl.SSLContext:
    """A check that passes this `certificate`, and those that it has issued for the host that is called."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=certificate.decode("ascii"))
    return context


def for_gate(time: str, host: str, certificate: bytes) -> bytes:
    """What a node signs beside Flower's proof. That is over the `time` alone, so one hub could use it at another."""
    return f"gate {time} {host.lower()} {hashlib.sha256(certificate).hexdigest()}".encode()


def connect(address: str, certificate: bytes, identity: Identity) -> httpx.Client:
    """A client for any route of the gate at `address`. Threads may share it, but none may close it under a call."""
    key, host = identity.node_key, split_address(address)[0]
    public = b64encode(wire_form(key.public_key())).decode()

    def sign(request: httpx.Request) -> httpx.Request:
        now = datetime.now(UTC).isoformat()
        request.headers[TIMESTAMP_HEADER], request.headers[FLEET_HTTP_PUBLIC_KEY_HEADER] = now, public
        request.headers[FLEET_HTTP_SIGNATURE_HEADER] = b64encode(sign_message(key, now.encode())).decode()
        request.headers[GATE_HEADER] = b64encode(sign_message(key, for_gate(now, host, certificate))).decode()
        return request

    client = _client(address, trusting(certificate))
    client.auth = sign
    return client


def fetch_certificate(address: str, sha256: str) -> bytes:
    """The certificate with this hash, from the gate at `address`. Nothing is sent, as the gate is not trusted yet."""
    found = b""
    with _client(address, False) as client, client.stream("GET", CERTIFICATE_PATH) as response:
        response.raise_for_status()
        for part in response.iter_raw():
            if len(found := found + part) > _LONGEST_CERTIFICATE:
                break
    if hashlib.sha256(found).hexdigest() != sha256:
        raise FedpactError(f"{address} does not have the certificate that you were told of. Ask the publisher.")
    return found


def refuse_other_certificate(address: str, error: BaseException) -> None:
    """Raise if the `error` of a call comes from the check of the certificate, which no retry mends."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        raise FedpactError(
            f"{address} does not match the publisher's certificate ({cause.verify_message.rstrip('.')}). Check both "
            "with the publisher. If your proxy opens TLS, have this address exempted from that."
        ) from None


def _client(address: str, verify: ssl.SSLContext | bool) -> httpx.Client:
    by_proxy = address.rpartition(":")[0] not in _THIS_MACHINE
    limits = httpx.Limits(keepalive_expiry=30)
    return httpx.Client(
        base_url=f"https://{address}", verify=verify, trust_env=by_proxy, timeout=_TIMEOUT, limits=limits
    )
