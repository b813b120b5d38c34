"""A browser holds a sign-in's token in two halves, and the gateway only joins them.

One is an HttpOnly cookie, which no script can read. The console keeps the other in its origin's
storage, and sends it as its bearer token. Other sites can at most make a browser send the cookie,
and servers on other ports of the same host are given it, but neither has the page's half.
"""

from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from backstay.agent.v1.sign_ins_pb2 import CreateSignInRequest
from backstay.errors import BackstayError, Code
from backstay.shared.limits import SIGN_IN_SECONDS
from backstay.shared.rpc.channel import bearer
from backstay.shared.rpc.handlers import bearer_token
from backstay.shared.rpc.relay import Relay
from gateway.responses import json_response
from gateway.routes.sign_ins import RPCS
from gateway.translation import call

COOKIE_PATH = "/console/cookie"

_HALF = "bsp_"
_BEARER_OF_HALF = f"Bearer {_HALF}".encode()


def whole_token(client: HTTPConnection, token: str) -> str:
    cookie = client.cookies.get(_cookie_name(client)) if token.startswith(_HALF) else None
    return cookie + token.removeprefix(_HALF) if cookie else token


def joining(app: ASGIApp) -> ASGIApp:
    async def join(scope: Scope, receive: Receive, send: Send) -> None:
        for place, (name, value) in enumerate(scope.get("headers", ())):
            if name == b"authorization" and value.startswith(_BEARER_OF_HALF):
                half = value.decode("latin-1").removeprefix("Bearer ")
                token = whole_token(HTTPConnection(scope), half)
                scope["headers"][place] = name, f"Bearer {token}".encode()
        await app(scope, receive, send)

    return join


async def keep_or_drop(agents: Relay, request: Request) -> Response:
    """POST signs in with the bearer token. DELETE drops the cookie of a sign-in that has ended."""
    token = bearer_token(request.headers.get("authorization", ""))
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise BackstayError(Code.FORBIDDEN, "Only the console's own page may sign in or out.")
    body, kept, seconds = {}, "", 0
    if request.method == "POST":
        rpc = RPCS["CreateSignIn"]
        made = await call(agents, rpc, CreateSignInRequest(), bearer(token), repeatable=False)
        middle = len(made.token) // 2
        body, kept = {"token": _HALF + made.token[middle:]}, made.token[:middle]
        seconds = SIGN_IN_SECONDS
    response = json_response(body, headers={"cache-control": "no-store"})
    secure = request.headers.get("origin", "").startswith("https:")  # A proxy ends the TLS.
    response.set_cookie(
        _cookie_name(request), kept, seconds, secure=secure, httponly=True, samesite="strict"
    )
    return response


def _cookie_name(client: HTTPConnection) -> str:
    """With the port, or two gateways on one host would replace each other's."""
    port = client.headers.get("host", "").rpartition(":")[2]
    return f"backstay-{port}" if port.isascii() and port.isdigit() else "backstay"
