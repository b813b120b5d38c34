"""Whether deployments are fit to serve, for admins. No run waits for it, or depends on it."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
from cachetools import TTLCache

from backstay.shared.models import ModelClient
from backstay.shared.models.probe import Verdict, probe
from backstay.shared.models.vision_probe import probe_vision
from backstay.shared.release import Deployment

_KEPT_SECONDS = 30
_PROBE_SECONDS = 5
_VISION_SECONDS = 4  # With the first, within the ten that a caller waits.
_MOST_KEPT = 1024


@dataclass(frozen=True, slots=True)
class Check:
    verdict: Verdict
    at: datetime


class Readiness:
    def __init__(self, models: ModelClient) -> None:
        self._models = models
        self._checks: TTLCache[bytes, asyncio.Task[Check]] = TTLCache(_MOST_KEPT, _KEPT_SECONDS)

    async def of(self, deployment: Deployment) -> Check:
        """All who ask share one probe, until it is old or the deployment is declared otherwise."""
        key = msgspec.json.encode(deployment)
        check = self._checks.get(key)
        if check is None:
            check = self._checks[key] = asyncio.create_task(self._check(deployment))
        return await asyncio.shield(check)

    async def _check(self, deployment: Deployment) -> Check:
        verdict = await probe(self._models, deployment, _PROBE_SECONDS)
        if "vision" in deployment.capabilities and verdict.state in ("ready", "unknown"):
            verdict = await probe_vision(self._models, deployment, _VISION_SECONDS)
        return Check(verdict, datetime.now(UTC))
