"""The address rules. A URL is judged first, and then each address that is connected to."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_network

from backstay.shared.network.addresses import (
    Address,
    Network,
    Zone,
    address_in,
    plain_host,
    unmapped,
    zone_of,
    zone_of_name,
)

_RESERVED = "is a metadata, link-local or reserved address"
UNLISTED = "is not on the allowlist"


class Refused(Exception):
    """`why` completes "The host ...". It quotes no part of the URL."""

    def __init__(self, why: str) -> None:
        super().__init__(why)
        self.why = why


@dataclass(frozen=True, slots=True)
class Policy:
    allowed: tuple[str, ...] = ()  # Exact names, and CIDR blocks.
    intranet_is_open: bool = False  # Whether loopback and private addresses need no entry.
    intranet_only: str = ""  # Why no public address will do, if none will.


@dataclass(frozen=True, slots=True)
class Permit:
    """All that decides about an address, once the URL is known.

    So two requests with equal permits may share a connection, and no others.
    """

    policy: Policy
    https: bool
    name_is_listed: bool

    def check(self, address: Address) -> None:
        address = unmapped(address)
        in_block = any(address in block for block in blocks_of(self.policy))
        self.check_zone(zone_of(address), in_block=in_block)

    def check_zone(self, zone: Zone, *, in_block: bool) -> None:
        if zone is Zone.FORBIDDEN:
            raise Refused(_RESERVED)
        if zone is Zone.PUBLIC and self.policy.intranet_only:
            raise Refused(f"is public, and {self.policy.intranet_only}")
        if zone is Zone.PUBLIC and not self.https:
            raise Refused("is public, and so needs HTTPS")
        is_open = zone is Zone.INTRANET and self.policy.intranet_is_open
        if not (is_open or in_block or self.name_is_listed):
            raise Refused(UNLISTED)


@lru_cache(maxsize=1024)
def permit_for(policy: Policy, scheme: str, host: str) -> Permit:
    """Refuses what no address could put right, so that such a name is not even looked up."""
    if scheme not in ("http", "https") or not host:
        raise Refused("is not given by an HTTP or HTTPS URL")
    host = plain_host(host)
    permit = Permit(policy, scheme == "https", host in policy.allowed)
    if (address := address_in(host)) is not None:
        permit.check(address)
    elif zone_of_name(host) is Zone.FORBIDDEN:
        raise Refused(_RESERVED)
    elif not (permit.name_is_listed or policy.intranet_is_open or blocks_of(policy)):
        raise Refused(UNLISTED)
    return permit


def foresee(policy: Policy, scheme: str, host: str) -> None:
    """Judges without a lookup. A name is taken to be where it suggests, or in a listed block."""
    permit, host = permit_for(policy, scheme, host), plain_host(host)
    if address_in(host) is not None:
        return
    for block in blocks_of(policy):
        zone = Zone.INTRANET if zone_of(block[0]) is Zone.INTRANET else Zone.PUBLIC
        with suppress(Refused):
            permit.check_zone(zone, in_block=True)
            return
    permit.check_zone(zone_of_name(host), in_block=False)


@lru_cache(maxsize=1024)
def blocks_of(policy: Policy) -> tuple[Network, ...]:
    return tuple(ip_network(entry) for entry in policy.allowed if "/" in entry)
