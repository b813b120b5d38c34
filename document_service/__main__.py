import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from backstay.shared.process import run_service
from backstay.shared.release import DOCUMENT
from backstay.shared.runtimes.service import open_runtime
from backstay.shared.settings import DocumentServiceSettings


@asynccontextmanager
async def serving(settings: DocumentServiceSettings) -> AsyncIterator[None]:
    async with open_runtime(DOCUMENT, settings) as runtime, runtime.serving({}):
        yield


sys.exit(run_service("document-service", DocumentServiceSettings, serving))
