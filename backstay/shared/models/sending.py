"""What every request to a deployment shares: its address, its key, and the network policy."""

import ssl
from collections.abc import Mapping
from functools import lru_cache

import httpx

from backstay.errors import Code
from backstay.shared.limits import MIB
from backstay.shared.models import faults
from backstay.shared.models.faults import Fault
from backstay.shared.network.connections import Connections, read_bounded
from backstay.shared.network.policy import Refused
from backstay.shared.release import Deployment
from backstay.shared.routing import policy_of

MOST_BODY_BYTES = 8 * MIB

_HEADERS = [
    (b"content-type", b"application/json"),
    (b"accept", b"text/event-stream, application/json"),
    (b"accept-encoding", b"identity"),
    (b"user-agent", b"backstay"),
]


async def send(
    connections: Connections,
    deployment: Deployment,
    request: httpx.Request,
    sensitive: bool = False,
) -> httpx.Response:
    policy = policy_of(deployment, sensitive=sensitive)
    try:
        return await connections.send(request, [policy], deployment.ca_certificates)
    except Refused as refusal:
        raise Fault(Code.EGRESS_REFUSED, f"was sent nothing: its host {refusal.why}.") from None
    except Exception as error:  # As in `StreamedAttempt._receive`.
        cause = error.__cause__ or error
        mend = (
            "Check its certificate, and that its endpoint speaks HTTPS."
            if isinstance(cause, ssl.SSLError)
            else "Check its endpoint, and that the server is running."
        )
        raise Fault(
            Code.PROVIDER_UNAVAILABLE, f"could not be reached ({type(cause).__name__}). {mend}"
        ) from None


def headers_for(deployment: Deployment, environ: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    headers = _HEADERS
    variable = deployment.api_key_variable
    # A key from a file often ends in a line break.
    key = environ.get(variable, "").strip() if variable else ""
    if key or (variable and deployment.api_key_required):
        if not (key and key.isascii() and key.isprintable()):
            problem = "holds characters that no key has" if key else "is unset or empty"
            raise Fault(
                Code.MODEL_ROUTE_UNAVAILABLE, f"takes its key from {variable}, which {problem}."
            )
        headers = [*headers, (b"authorization", b"Bearer " + key.encode())]
    return headers


@lru_cache(maxsize=256)
def url_of(endpoint: str, path: str) -> httpx.URL:
    base, mark, query = endpoint.partition("?")
    try:
        url = httpx.URL(f"{base}/{path}{mark}{query}")
        if url.scheme in ("http", "https") and url.host:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise Fault(Code.MODEL_ROUTE_UNAVAILABLE, "has no endpoint that is an HTTP or HTTPS address.")


async def body_of(response: httpx.Response) -> bytes:
    try:
        return await read_bounded(response, MOST_BODY_BYTES)
    except Exception:  # As in `StreamedAttempt._receive`.
        raise faults.interrupted() from None


def status_fault(deployment: Deployment, response: httpx.Response, body: bytes) -> Fault:
    retry_after = response.headers.get("retry-after", "")
    return faults.from_status(deployment, response.status_code, retry_after, body)
