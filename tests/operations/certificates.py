"""A certificate authority for one test run."""

import ipaddress
import uuid
from datetime import UTC, datetime, timedelta

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

SERVER, CLIENT = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH
LOOPBACK = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))


class Authority:
    def __init__(self, directory, days=(-1, 365), issuer=None):
        self._directory = directory
        self._key, self._name = ec.generate_private_key(ec.SECP256R1()), _new_name()
        constraints = x509.BasicConstraints(ca=True, path_length=None)
        self.path = (issuer or self)._certify(self._name, self._key, days, constraints)

    def issue(self, *, names=(LOOPBACK,), days=(-1, 90), uses=(SERVER, CLIENT), key=None):
        """The three variables. `days` are the first and the last, counted from today."""
        key = key or ec.generate_private_key(ec.SECP256R1())
        extensions = x509.SubjectAlternativeName(names), x509.ExtendedKeyUsage(uses)
        pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return {
            "BACKSTAY_TLS_CERTIFICATE": self._certify(_new_name(), key, days, *extensions),
            "BACKSTAY_TLS_KEY": self._write(pem),
            "BACKSTAY_TLS_CA": self.path,
        }

    def _certify(self, name, key, days, *extensions):
        start, end = (datetime.now(UTC) + timedelta(days=each) for each in days)
        builder = x509.CertificateBuilder(
            self._name, name, key.public_key(), x509.random_serial_number(), start, end
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        certificate = builder.sign(self._key, hashes.SHA256())
        return self._write(certificate.public_bytes(serialization.Encoding.PEM))

    def _write(self, pem):
        path = self._directory / f"{uuid.uuid4().hex}.pem"
        path.write_bytes(pem)
        return path


def credentials(files):
    """For a client."""
    return grpc.ssl_channel_credentials(
        *(files[f"BACKSTAY_TLS_{part}"].read_bytes() for part in ("CA", "KEY", "CERTIFICATE"))
    )


def _new_name():
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, uuid.uuid4().hex)])
