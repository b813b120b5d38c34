"""Checks that a project composes, and that its model servers know its keys and models."""

import asyncio
import difflib
from collections.abc import Mapping
from pathlib import Path

from backstay.doctor.findings import ANSWER_SECONDS, Finding, fault, ok, warning
from backstay.shared.models import ModelClient
from backstay.shared.models.probe import probe
from backstay.shared.project import ProjectError
from backstay.shared.project.loading import load_without_secrets
from backstay.shared.release import Deployment, Release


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
    async with ModelClient() as models:
        return await asyncio.gather(*(_check(models, each, environ) for each in configured))


async def _check(
    models: ModelClient, deployment: Deployment, environ: Mapping[str, str]
) -> Finding:
    verdict = await probe(models, deployment, ANSWER_SECONDS, environ)
    said = f"{deployment.endpoint} {verdict.detail}"
    if close := difflib.get_close_matches(deployment.model, verdict.listed, n=1):
        said += f" Did you mean {close[0]!r}?"
    finding = {"ready": ok, "limited": warning}.get(verdict.state, fault)
    return finding(f"deployment {deployment.name}", said)
