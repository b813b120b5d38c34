"""Tokens for browsers."""

from backstay.agent.v1 import sign_ins_pb2
from gateway.routes.route import Route, rpcs_of

RPCS = rpcs_of(sign_ins_pb2)

ROUTES = [
    Route(
        "POST",
        "/api/agent/sign-ins",
        RPCS["CreateSignIn"],
        "Make a token that stands for the caller for some hours.",
        status=201,
        repeatable=False,
    ),
    Route(
        "POST",
        "/api/agent/sign-in-links",
        RPCS["CreateSignInLink"],
        "Make a token that signs the caller in to the console, once.",
        status=201,
        repeatable=False,
    ),
    Route(
        "DELETE",
        "/api/agent/sign-ins/current",
        RPCS["DeleteSignIn"],
        "End the sign-in that this call is made with.",
        repeatable=False,
    ),
]
