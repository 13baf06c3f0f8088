"""The publisher's TLS certificate, and an owner's public key as Flower takes it."""

import datetime
import ipaddress
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.flower.connection import trusting, wire_form
from fedpact.identity.party import write_secret
from fedpact.offers.folders import CERTIFICATE
from fedpact.tables import read_bytes

__all__ = ["CERTIFICATE", "TLS_KEY", "Tls", "flower_form", "tls_for", "trusted_in", "write_certificate"]

TLS_KEY = "publisher.key"
_DAYS = 3650  # owners trust this one certificate, so its end would only lock them out


@dataclass(frozen=True)
class Tls:
    """What a gate shows, and the one certificate that owners hold it against."""

    context: ssl.SSLContext
    trusted: bytes
    host: str
    """The one that owners call."""


def tls_for(
    folder: Path, host: str, certificate: Path | None = None, key: Path | None = None, trusted: bytes | None = None
) -> Tls:
    """An organisation's `certificate` and `key`, or else those in `folder`, which are made unless they are there.

    They must pass the check of an owner who calls `host`, and who has been given `trusted`.
    """
    if (certificate is None) != (key is None):
        raise InputError("Give both `certificate=` and `key=`, or neither.")
    if certificate is None or key is None:
        certificate, key = folder / CERTIFICATE, folder / TLS_KEY
        if not certificate.exists():
            write_certificate(folder, host)
        elif not key.exists():
            raise InputError(
                f"{key} is not there. If your organisation issued the certificate, give `certificate=` and `key=`. "
                "If not, restore that file from a copy."
            )
    trusted = trusted or trusted_in(certificate)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password=b"")
    except OSError:
        raise InputError(
            f"{key} cannot be read as the key of {certificate}. Give both as PEM files, the server's own certificate "
            "first, and the key with no passphrase."
        ) from None
    try:
        _shake_hands(context, trusting(trusted), host)
    except ssl.SSLError as error:
        why = getattr(error, "verify_message", error.reason)
        raise InputError(
            f"Owners who call {host} would refuse {certificate} ({str(why).rstrip('.')}). Give a certificate that is "
            "valid for that name now, from the authority that they were told of, or use the address that it is for."
        ) from None
    return Tls(context, trusted, host)


def trusted_in(chain: Path) -> bytes:
    """The last certificate of a `chain`. That is the authority's, which stays when the server's own is renewed."""
    try:
        last = x509.load_pem_x509_certificates(read_bytes(chain))[-1]
    except ValueError:
        raise InputError(f"{chain} holds no certificate. Give a PEM file.") from None
    is_authority = any(isinstance(each.value, x509.BasicConstraints) and each.value.ca for each in last.extensions)
    if not is_authority and last.issuer != last.subject:
        raise InputError(
            f"{chain} does not end with the certificate of its authority, so owners could not check a renewed one. "
            "Put the server's own certificate first, then those between, and the authority's last."
        )
    return last.public_bytes(Encoding.PEM)


def _shake_hands(server: ssl.SSLContext, client: ssl.SSLContext, host: str) -> None:
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname=host), server.wrap_bio(up, down, server_side=True)
    for end in ends * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()


def write_certificate(folder: Path, host: str) -> None:
    """Self-signed, for `host` and loopback. Owners trust this one certificate and no authority."""
    key = ec.generate_private_key(ec.SECP384R1())
    now = datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fedpact publisher")])
    hosts: list[x509.GeneralName] = [x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    try:
        hosts.append(x509.IPAddress(ipaddress.ip_address(host)))
    except ValueError:
        hosts.append(x509.DNSName(host.encode("idna").decode()))
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + _DAYS * day)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / TLS_KEY).unlink(missing_ok=True)  # a crash may have left one with no certificate
    write_secret(folder / TLS_KEY, key, PrivateFormat.PKCS8)
    write_whole(folder / CERTIFICATE, certificate.public_bytes(Encoding.PEM))


def flower_form(name: str, public_key: str) -> bytes:
    """A public key as a SuperLink keeps it."""
    try:
        key = serialization.load_ssh_public_key(public_key.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise InputError(f"The key of {name} is no ECDSA public key. Give the line that ssh-keygen -t ecdsa writes.")
    return wire_form(key)
