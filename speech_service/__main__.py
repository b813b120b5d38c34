import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from backstay.shared.process import run_service
from backstay.shared.release import SPEECH
from backstay.shared.runtimes.service import open_runtime
from backstay.shared.settings import SpeechServiceSettings


@asynccontextmanager
async def serving(settings: SpeechServiceSettings) -> AsyncIterator[None]:
    async with open_runtime(SPEECH, settings) as runtime, runtime.serving({}):
        yield


sys.exit(run_service("speech-service", SpeechServiceSettings, serving))
