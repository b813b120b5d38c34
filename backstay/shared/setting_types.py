"""The kinds of value that a setting can have. Each class refuses a text with a ValueError."""

import re
from ipaddress import ip_network
from typing import Annotated

from msgspec import Meta

PositiveInt = Annotated[int, Meta(gt=0)]
PositiveFloat = Annotated[float, Meta(gt=0)]
Days = Annotated[float, Meta(gt=0, le=10_000)]


class Secret:
    """Its text shows only when it is asked for."""

    def __init__(self, text: str) -> None:
        self._text = text

    def get_secret_value(self) -> str:
        return self._text


class LongSecret(Secret):
    """Also fit for a header."""

    def __init__(self, text: str) -> None:
        if not re.fullmatch(r"[!-~]{32,}", text):
            raise ValueError("it needs at least 32 ASCII characters, and no space or line break")
        super().__init__(text)


class Origins(str):
    def __init__(self, text: str) -> None:
        for origin in text.split(","):
            if not re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?", origin.strip()):
                example = "https://app.example.com"
                raise ValueError(f"list origins such as {example}, with no path and no *")


class Hosts(str):
    def __new__(cls, text: str) -> "Hosts":
        hosts = super().__new__(cls, text.lower().replace(" ", ""))
        for host in hosts.split(","):
            if "/" in host:
                ip_network(host)
            elif not re.fullmatch(r"[a-z0-9.-]+", host):
                raise ValueError("list exact names and CIDR blocks, with no port or *")
        return hosts


class KeysUrl(str):
    def __init__(self, text: str) -> None:
        url = re.fullmatch(r"(https?)://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?([/?][!-~]*)?", text)
        if url is None:
            raise ValueError("write a URL such as https://login.example.com/keys, with no space")
        if url[1] != "https" and url[2] not in ("localhost", "127.0.0.1", "[::1]"):
            raise ValueError("use https, since whoever can alter the keys can be anyone")
