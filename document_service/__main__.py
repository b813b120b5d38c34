import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from backstay.shared.models import ModelClient
from backstay.shared.process import run_service
from backstay.shared.release import DOCUMENT
from backstay.shared.runtimes.service import open_runtime
from backstay.shared.settings import DocumentServiceSettings
from document_service.engine import read_document


@asynccontextmanager
async def serving(settings: DocumentServiceSettings) -> AsyncIterator[None]:
    async with (
        ModelClient() as models,
        open_runtime(DOCUMENT, settings) as runtime,
        runtime.serving({DOCUMENT: partial(read_document, runtime, models)}),
    ):
        yield


sys.exit(run_service("document-service", DocumentServiceSettings, serving))
