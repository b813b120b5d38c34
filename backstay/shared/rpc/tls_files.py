"""Reads the TLS files, and names the one at fault. gRPC would only fail every handshake."""

import ssl
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from backstay.shared.rpc.tls import CA, CERTIFICATE, KEY, Tls
from backstay.shared.settings import CannotStart

_CURVES = ("secp256r1", "secp384r1")


def read_tls_files(certificate: Path, key: Path, ca: Path) -> Tls:
    chain_pem, key_pem, ca_pem = _read(CERTIFICATE, certificate), _read(KEY, key), _read(CA, ca)
    own = _certificates(CERTIFICATE, chain_pem)[0]
    # A bundle may keep an authority that has expired beside its successor.
    authority = max(_certificates(CA, ca_pem), key=lambda each: each.not_valid_after_utc)
    _require_current(CERTIFICATE, own)
    _require_current(CA, authority)
    _require_key_of(own, key_pem)
    _shake_hands(certificate, key, ca)
    addresses = [
        address
        for extension in own.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for address in extension.value.get_values_for_type(x509.IPAddress)
    ]
    expires_at = min(own.not_valid_after_utc, authority.not_valid_after_utc)
    return Tls(chain_pem, key_pem, ca_pem, frozenset(map(str, addresses)), expires_at)


def _read(variable: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        # Without the path, which may be a key that was pasted in its place.
        problem = f"{variable} cannot be read: {error.strerror}. Give the path of a PEM file."
        raise CannotStart(problem) from None


def _certificates(variable: str, pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        raise CannotStart(f"{variable} holds no certificate. Give a PEM file of one.") from None


def _require_current(variable: str, certificate: x509.Certificate) -> None:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if end < datetime.now(UTC):
        raise CannotStart(f"{variable} expired on {end:%F at %R} UTC. Renew it.")
    if start > datetime.now(UTC):
        raise CannotStart(f"{variable} is not valid until {start:%F at %R} UTC. Check the clock.")


def _require_key_of(certificate: x509.Certificate, pem: bytes) -> None:
    try:
        key = load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise CannotStart(
            f"{KEY} holds no usable private key. Give a PEM file of one, with no passphrase."
        ) from None
    if key.public_key() != certificate.public_key():
        raise CannotStart(f"{KEY} is not the key of {CERTIFICATE}. Give a pair that belongs.")
    curve = key.curve.name if isinstance(key, ec.EllipticCurvePrivateKey) else None
    if not (isinstance(key, rsa.RSAPrivateKey) or curve in _CURVES):
        raise CannotStart(f"{KEY} is of a kind that gRPC refuses. Use RSA, P-256 or P-384.")


def _shake_hands(certificate: Path, key: Path, ca: Path) -> None:
    """With itself, in memory: this checks the chain, and that it may serve and call alike."""
    to_server, to_client = ssl.MemoryBIO(), ssl.MemoryBIO()

    def end(protocol: ssl._SSLMethod, incoming: ssl.MemoryBIO, out: ssl.MemoryBIO) -> ssl.SSLObject:
        context = ssl.SSLContext(protocol)
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # gRPC trusts an intermediate too.
        context.load_cert_chain(certificate, key)
        context.load_verify_locations(ca)
        return context.wrap_bio(incoming, out, server_side=incoming is to_server)

    try:
        client = end(ssl.PROTOCOL_TLS_CLIENT, to_client, to_server)
        server = end(ssl.PROTOCOL_TLS_SERVER, to_server, to_client)
        for side in (client, server) * 3:
            with suppress(ssl.SSLWantReadError):
                side.do_handshake()
    except ssl.SSLError as error:
        reason = getattr(error, "verify_message", None) or error.reason
        raise CannotStart(
            f"{CERTIFICATE} is not accepted under {CA}: {reason}. It must be issued by that "
            "authority, for both server and client authentication."
        ) from None
