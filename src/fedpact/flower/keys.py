"""The publisher's TLS certificate, and an owner's public key as Flower takes it."""

import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat
from flwr.supercore.primitives.asymmetric import public_key_to_bytes

from fedpact.errors import InputError
from fedpact.identity.party import write_secret
from fedpact.offers.folders import CERTIFICATE

__all__ = ["CERTIFICATE", "TLS_KEY", "flower_form", "write_certificate"]

TLS_KEY = "publisher.key"
_DAYS = 730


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
    write_secret(folder / TLS_KEY, key, PrivateFormat.PKCS8)
    (folder / CERTIFICATE).write_bytes(certificate.public_bytes(Encoding.PEM))


def flower_form(name: str, public_key: str) -> bytes:
    """A public key as a SuperLink keeps it."""
    try:
        key = serialization.load_ssh_public_key(public_key.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise InputError(f"The key of {name} is no ECDSA public key. Give the line that ssh-keygen -t ecdsa writes.")
    return public_key_to_bytes(key)
