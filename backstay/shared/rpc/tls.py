"""Mutual TLS between services: one certificate, which a process shows as a server and a client."""

import ipaddress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path

import grpc

from backstay.shared.settings import CannotStart, TlsSettings

CERTIFICATE = "BACKSTAY_TLS_CERTIFICATE"
KEY = "BACKSTAY_TLS_KEY"
CA = "BACKSTAY_TLS_CA"


@dataclass(frozen=True)
class Tls:
    certificate: bytes
    key: bytes = field(repr=False)
    ca: bytes
    addresses: frozenset[str]  # The IP addresses that the certificate is for.
    expires_at: datetime

    def for_channel(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(self.ca, self.key, self.certificate)

    def for_server(self, listen: str) -> grpc.ServerCredentials:
        self.require_name(listen)
        return grpc.ssl_server_credentials(
            [(self.key, self.certificate)], self.ca, require_client_auth=True
        )

    def require_name(self, listen: str) -> None:
        """Callers of a loopback address expect it in the certificate, and would wait for ever."""
        try:
            address = ipaddress.ip_address(listen.rpartition(":")[0].strip("[]"))
        except ValueError:
            return
        if address.is_loopback and str(address) not in self.addresses:
            raise CannotStart(
                f"{CERTIFICATE} is not for {address}, where the service listens. "
                f"Issue it with IP:{address} among its subject alternative names."
            )


def load_tls(settings: TlsSettings) -> Tls | None:
    """None if TLS is not configured. Raises `CannotStart` for files that would not work."""
    paths = {CERTIFICATE: settings.tls_certificate, KEY: settings.tls_key, CA: settings.tls_ca}
    missing = [name for name, path in paths.items() if path is None]
    if len(missing) == len(paths):
        return None
    if missing:
        raise CannotStart(
            f"Set {' and '.join(missing)} too: mutual TLS takes all three of its variables or none."
        )
    return _load(*paths.values())


@cache
def _load(certificate: Path, key: Path, ca: Path) -> Tls:
    # A service without TLS is spared these imports.
    from backstay.shared.rpc.tls_files import read_tls_files

    return read_tls_files(certificate, key, ca)


def naming_options(address: str) -> list[tuple[str, str]]:
    """gRPC takes a list of addresses for one name. Their certificates must be for the first."""
    scheme, _, listed = address.partition(":")
    if scheme not in ("ipv4", "ipv6"):
        return []
    return [("grpc.default_authority", listed.partition(",")[0])]
