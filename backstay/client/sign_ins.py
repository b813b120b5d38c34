"""Tokens that stand for the caller for a while, so that a browser need not keep their key."""

from dataclasses import field
from datetime import datetime

from backstay.agent.v1 import sign_ins_pb2
from backstay.client.calls import Call
from backstay.client.mirrors import convert, mirrors


@mirrors(sign_ins_pb2.CreateSignInResponse)
class SignIn:
    """`token` is shown this once."""

    token: str = field(repr=False)
    expires_at: datetime


@mirrors(sign_ins_pb2.CreateSignInLinkResponse)
class SignInLink:
    """The console takes `token` as `/console/#link=TOKEN`."""

    token: str = field(repr=False)
    expires_at: datetime


def create_sign_in() -> Call[SignIn]:
    """Makes a token that stands for the caller for some hours."""
    return Call(sign_ins_pb2.CreateSignInRequest(), convert, repeatable=False)


def create_sign_in_link() -> Call[SignInLink]:
    """Makes a token that signs the caller in to the console, once."""
    return Call(sign_ins_pb2.CreateSignInLinkRequest(), convert, repeatable=False)


def delete_sign_in() -> Call[None]:
    """Ends the sign-in whose token this client has."""
    return Call(sign_ins_pb2.DeleteSignInRequest(), lambda _: None, repeatable=False)
