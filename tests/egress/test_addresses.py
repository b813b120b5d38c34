"""The address rules, on addresses as data. Nothing here opens a socket or looks up a name."""

from ipaddress import IPv4Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.shared.network.addresses import Zone, address_in, zone_of
from backstay.shared.network.policy import Policy, Refused, permit_for

FORBIDDEN = """
    169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 0.0.0.0 224.0.0.1
    255.255.255.255 198.18.0.1 2852039166 0xa9fea9fe 0251.0376.0251.0376 169.254.43518 0
    fe80::1 fe80::1%eth0 fd00:ec2::254 fd20:ce::254 :: ff02::1 ::ffff:169.254.169.254
    ::ffff:a9fe:a9fe ::169.254.169.254 64:ff9b::a9fe:a9fe 64:ff9b::10.0.0.1 2002:a9fe:a9fe::1
"""
INTRANET = "127.0.0.1 127.1 2130706433 10.1.2.3 172.31.0.1 192.168.1.1 100.64.0.1 ::1 fd12::1"
PUBLIC = "93.184.216.34 172.32.0.1 ::ffff:93.184.216.34 2606:2800:220:1::1 64:ff9b::5db8:d822"
EVERYTHING = Policy(("0.0.0.0/0", "::/0", "metadata.google.internal"), intranet_is_open=True)


@pytest.mark.parametrize(
    ("hosts", "zone"),
    [(FORBIDDEN, Zone.FORBIDDEN), (INTRANET, Zone.INTRANET), (PUBLIC, Zone.PUBLIC)],
    ids=["forbidden", "intranet", "public"],
)
def test_every_spelling_is_in_its_zone(hosts, zone):
    assert [host for host in hosts.split() if zone_of(address_in(host)) is not zone] == []


@given(st.ip_addresses(v=4))
def test_spellings_of_one_address_agree(address):
    for host in (str(int(address)), hex(int(address)), f"::ffff:{address}"):
        assert address_in(host) == IPv4Address(address)


def test_no_allowlist_opens_what_is_forbidden():
    for host in (*FORBIDDEN.split(), "metadata.google.internal", "Metadata.Google.Internal."):
        with pytest.raises(Refused, match="metadata, link-local"):
            permit_for(EVERYTHING, "https", host)


MODEL = Policy(("api.example.com", "93.184.216.0/24"), intranet_is_open=True)
TOOL = Policy(("erp.example.com", "10.1.0.0/16"))
SENSITIVE = Policy(MODEL.allowed, intranet_is_open=True, intranet_only="it is sensitive")


@pytest.mark.parametrize(
    ("policy", "origin", "address", "why"),
    [
        (MODEL, "https://api.example.com", "8.8.8.8", None),
        (MODEL, "https://API.example.com.", "8.8.8.8", None),
        (MODEL, "https://other.example.com", "93.184.216.34", None),
        (MODEL, "https://other.example.com", "::ffff:93.184.216.34", None),
        (MODEL, "http://models", "10.0.0.1", None),
        (MODEL, "https://sub.api.example.com", "8.8.8.8", "allowlist"),
        (MODEL, "https://models.internal", "8.8.8.8", "allowlist"),
        (MODEL, "http://api.example.com", "93.184.216.34", "HTTPS"),
        (MODEL, "https://api.example.com", "169.254.169.254", "metadata"),
        (MODEL, "ftp://api.example.com", "8.8.8.8", "HTTP or HTTPS"),
        (SENSITIVE, "https://api.example.com", "8.8.8.8", "sensitive"),
        (SENSITIVE, "https://api.example.com", "10.0.0.1", None),
        (TOOL, "http://erp.example.com", "192.168.0.1", None),
        (TOOL, "http://stock", "10.1.2.3", None),
        (TOOL, "http://stock", "10.2.2.3", "allowlist"),
        (TOOL, "http://localhost", "127.0.0.1", "allowlist"),
        (Policy(), "https://api.example.com", "8.8.8.8", "allowlist"),
    ],
)
def test_a_name_is_judged_on_the_address_behind_it(policy, origin, address, why):
    def judge():
        permit_for(policy, *origin.split("://")).check(ip_address(address))

    if why is None:
        judge()
    else:
        with pytest.raises(Refused, match=why):
            judge()
