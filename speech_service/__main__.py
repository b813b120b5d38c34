import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from backstay.shared.models import ModelClient
from backstay.shared.process import run_service
from backstay.shared.release import SPEECH
from backstay.shared.runtimes.pool import Pool
from backstay.shared.runtimes.service import open_runtime
from backstay.shared.runtimes.speech_settings import BATCH
from backstay.shared.runtimes.task import Task
from backstay.shared.settings import SpeechServiceSettings
from backstay.speech.v1 import speech_pb2
from speech_service import files
from speech_service.means import Means
from speech_service.streams import SpeechServicer


@asynccontextmanager
async def serving(settings: SpeechServiceSettings) -> AsyncIterator[None]:
    async with (
        open_runtime(SPEECH, settings) as runtime,
        Pool(runtime.pool.size, settings.model_worker_bytes).running() as stream_pool,
        ModelClient() as models,
    ):
        means = Means(runtime, stream_pool, models)

        async def perform(task: Task) -> None:
            work = files.transcribe if task.run.operation.key == BATCH else files.synthesize
            await work(means, task)

        async with runtime.serving(
            {SPEECH: perform}, {speech_pb2.DESCRIPTOR: SpeechServicer(means)}
        ):
            yield


sys.exit(run_service("speech-service", SpeechServiceSettings, serving))
