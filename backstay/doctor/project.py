"""Checks that a project composes, and that its model servers know its keys and models."""

import asyncio
import difflib
from collections.abc import Mapping
from pathlib import Path

import httpx
import msgspec

from backstay.doctor.findings import ANSWER_SECONDS, Finding, fault, ok, warning
from backstay.shared.project import ProjectError
from backstay.shared.project.loading import load_without_secrets
from backstay.shared.release import Deployment, Release


class _Model(msgspec.Struct):
    id: str


class _Listing(msgspec.Struct):
    data: list[_Model]


def check_project(directory: Path, environ: Mapping[str, str]) -> list[Finding]:
    try:
        release = load_without_secrets(directory, require_keys=False).release
    except ProjectError as problems:
        return [fault("project", line) for line in str(problems).splitlines()]
    findings = [ok("project", "It composes.")]
    for route, names in release.routes.items():
        if not any(release.deployments[name].endpoint for name in names):
            problem = "None of its deployments has an endpoint, so its runs fail. Give one."
            findings.append(fault(f"route {route}", problem))
    return findings + asyncio.run(_check_deployments(release, environ))


async def _check_deployments(release: Release, environ: Mapping[str, str]) -> list[Finding]:
    configured = [each for each in release.deployments.values() if each.endpoint]
    # As the agent server does: SSL_CERT_FILE counts, and proxies and redirects do not.
    async with httpx.AsyncClient(
        verify=httpx.create_ssl_context(), trust_env=False, timeout=None
    ) as http:
        return await asyncio.gather(*(_check(http, each, environ) for each in configured))


async def _check(
    http: httpx.AsyncClient, deployment: Deployment, environ: Mapping[str, str]
) -> Finding:
    subject, url = f"deployment {deployment.name}", f"{deployment.endpoint}/models"
    variable = deployment.api_key_variable
    key = environ.get(variable or "", "").strip()
    if variable and deployment.api_key_required and not key:
        return fault(subject, f"{variable} is not set. Set it to the provider's key.")
    if not (key.isascii() and key.isprintable()):
        return fault(subject, f"{variable} holds characters that no key has. Copy the key again.")
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            headers = {"authorization": f"Bearer {key}"} if key else {}
            response = await http.get(url, headers=headers)
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        mend = "Check the endpoint, its certificate, and that the server is running."
        return fault(subject, f"{url} did not answer ({type(error).__name__}). {mend}")

    status = response.status_code
    if status in (401, 403):
        mend = f"Set {variable} to a key that it accepts." if variable else "Add `api_key`."
        what = "refused the key" if key else "wants a key"
        return fault(subject, f"{url} {what} (HTTP {status}). {mend}")
    if status == 429:
        return warning(subject, f"{url} is limiting requests (HTTP 429). Check your quota.")
    if status != 200:
        mend = "See the server's log." if status >= 500 else "Most endpoints end in /v1: check it."
        return fault(subject, f"{url} answered HTTP {status}. {mend}")
    return _find_model(subject, url, deployment.model, response.content)


def _find_model(subject: str, url: str, model: str, body: bytes) -> Finding:
    try:
        listing = msgspec.json.decode(body, type=_Listing | list[_Model])
    except (msgspec.DecodeError, UnicodeDecodeError):
        mend = "Check that the endpoint is an OpenAI-compatible one."
        return fault(subject, f"{url} did not answer with a list of models. {mend}")
    names = {each.id for each in (listing if isinstance(listing, list) else listing.data)}
    # Some servers list a model under a longer name than the one that they also take.
    if names & {model, f"{model}:latest", f"models/{model}"}:
        return ok(subject, f"{url} answers, and lists {model}.")
    close = difflib.get_close_matches(model, names, n=1)
    mend = f"Did you mean {close[0]!r}?" if close else "Set `model` to a name that it lists."
    return fault(subject, f"{url} does not list {model}. {mend}")
