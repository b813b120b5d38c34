"""Checks that Temporal can be used, if one is configured."""

import asyncio
from collections.abc import Iterator

from backstay.doctor.findings import Finding, fault, ok
from backstay.errors import BackstayError
from backstay.shared.settings import CannotStart, TemporalSettings, read_settings
from backstay.shared.temporal import Temporal


def check_temporal() -> Iterator[Finding]:
    try:
        settings = read_settings(TemporalSettings)
    except CannotStart:
        return  # The check of the settings has named it.
    if not settings.temporal_address:
        return
    try:
        asyncio.run(Temporal(settings).connect())
    except CannotStart as problem:
        yield fault("temporal", str(problem))
    except BackstayError as outage:
        mend = "Workflows wait until it can. Start it, or check the BACKSTAY_TEMPORAL_ variables."
        yield fault("temporal", f"{outage.message.rstrip('.')}. {mend}")
    else:
        yield ok("temporal", f"It answers, and has the namespace {settings.temporal_namespace}.")
