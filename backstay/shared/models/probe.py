"""Asks a server for its models, which costs nothing and shows nearly all that can be wrong."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import msgspec

from backstay.shared.models.client import ModelClient
from backstay.shared.models.faults import Fault
from backstay.shared.release import Deployment


class _Model(msgspec.Struct):
    id: str


class _Listing(msgspec.Struct):
    data: list[_Model]


@dataclass(frozen=True, slots=True)
class Verdict:
    """`detail` completes "The deployment ...", and quotes no key and nothing that a server said."""

    state: Literal["ready", "limited", "unknown", "unready"]
    detail: str
    listed: frozenset[str] = frozenset()  # The server's words, when the model is not among them.


async def probe(
    models: ModelClient,
    deployment: Deployment,
    seconds: float,
    environ: Mapping[str, str] = os.environ,
) -> Verdict:
    try:
        async with asyncio.timeout(seconds):
            status, body = await models.list_models(deployment, environ)
    except Fault as fault:
        return Verdict("unready", fault.predicate)
    except TimeoutError:
        return Verdict("unready", f"did not answer within {seconds:g} seconds. See its log.")

    if status in (401, 403):
        variable = deployment.api_key_variable
        mend = f"Set {variable} to a key that it accepts." if variable else "Add `api_key`."
        what = "refused the key" if environ.get(variable or "", "").strip() else "wants a key"
        return Verdict("unready", f"{what} (HTTP {status}). {mend}")
    if status == 429:
        return Verdict("limited", "is limiting requests (HTTP 429). Check your quota.")
    if status != 200:
        mend = "See the server's log." if status >= 500 else "Most endpoints end in /v1: check it."
        # Some services that work well have no list of models.
        return Verdict("unknown" if status == 404 else "unready", f"answered HTTP {status}. {mend}")
    if "paddleocr" in deployment.capabilities:
        return Verdict("ready", "answers.")
    return _find_model(deployment.model, body)


def _find_model(model: str, body: bytes) -> Verdict:
    try:
        listing = msgspec.json.decode(body, type=_Listing | list[_Model])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        mend = "Check that the endpoint is an OpenAI-compatible one."
        return Verdict("unready", f"did not answer with a list of models. {mend}")
    names = frozenset(each.id for each in (listing if isinstance(listing, list) else listing.data))
    # Some servers list a model under a longer name than the one that they also take.
    if names & {model, f"{model}:latest", f"models/{model}"}:
        return Verdict("ready", f"answers, and lists {model}.")
    return Verdict("unready", f"does not list {model}. Set `model` to a name that it lists.", names)
