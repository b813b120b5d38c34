"""What kind of place an address or a name stands for. Nothing here touches the network."""

import re
import socket
from enum import Enum, auto
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network


class Zone(Enum):
    INTRANET = auto()  # Loopback and private.
    PUBLIC = auto()
    FORBIDDEN = auto()  # Metadata, link-local, and whatever else is reserved.


def _networks(*blocks: str) -> tuple[Network, ...]:
    return tuple(map(ip_network, blocks))


# The clouds' metadata services that are not link-local.
_METADATA = _networks(
    "100.100.100.200/32",  # Alibaba
    "100.96.0.96/32",  # Volcengine
    "168.63.129.16/32",  # Azure
    "192.0.0.0/24",  # Oracle
    "fd00:ec2::/32",  # AWS
    "fd20:ce::254/128",  # Google
    "fd00:c1::a9fe:a9fe/128",  # Oracle
    "fd00:a9fe:a9fe::1/128",  # Akamai
    "fd00:42::42/128",  # Scaleway
)
_INTRANET = _networks(
    *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"),
    *("::1/128", "fc00::/7"),
)
_GLOBAL_IPV6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")

_METADATA_NAMES = {
    "instance-data",
    "instance-data.ec2.internal",
    "metadata",
    "metadata.goog",
    "metadata.google.internal",
    "metadata.tencentyun.com",
}
# Endings that the public DNS does not give out.
_INTRANET_NAME = re.compile(
    r"[^.]+|.+\.(localhost|local|localdomain|internal|intranet|lan|corp|home|home\.arpa|svc|test)"
)
_NUMERIC = re.compile(r"[0-9a-fx.]+")


def zone_of(address: Address) -> Zone:
    address = unmapped(address)
    if any(address in block for block in _METADATA):
        return Zone.FORBIDDEN
    if any(address in block for block in _INTRANET):
        return Zone.INTRANET
    if isinstance(address, IPv6Address):
        if address in _NAT64:  # A gateway passes it on to the IPv4 address in its last bits.
            carried = zone_of(IPv4Address(address.packed[-4:]))
            return carried if carried is Zone.PUBLIC else Zone.FORBIDDEN
        if address not in _GLOBAL_IPV6 or address.sixtofour or address.teredo:
            return Zone.FORBIDDEN
    return Zone.PUBLIC if address.is_global and not address.is_multicast else Zone.FORBIDDEN


def unmapped(address: Address) -> Address:
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def plain_host(host: str) -> str:
    return host.lower().rstrip(".")


def address_in(host: str) -> Address | None:
    """The address that a host spells, also in the old ways such as `0x7f.1`. None for a name."""
    try:
        return unmapped(ip_address(host))
    except ValueError:
        pass
    try:
        return IPv4Address(socket.inet_aton(host)) if _NUMERIC.fullmatch(host) else None
    except OSError:
        return None


def zone_of_name(name: str) -> Zone:
    """What a name suggests. Only the address that it resolves to is proof."""
    if name in _METADATA_NAMES:
        return Zone.FORBIDDEN
    return Zone.INTRANET if _INTRANET_NAME.fullmatch(name) else Zone.PUBLIC
