import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from backstay.shared.models import ModelClient
from backstay.shared.process import run_service
from backstay.shared.release import SPEECH
from backstay.shared.rpc.channel import connect
from backstay.shared.runtimes.pool import Pool
from backstay.shared.runtimes.service import open_runtime
from backstay.shared.runtimes.speech_settings import BATCH
from backstay.shared.runtimes.task import Task
from backstay.shared.settings import SpeechServiceSettings
from backstay.speech.v1 import live_pb2, speech_pb2
from speech_service import files
from speech_service.live.servicer import LiveServicer
from speech_service.means import Means
from speech_service.streams import SpeechServicer


@asynccontextmanager
async def serving(settings: SpeechServiceSettings) -> AsyncIterator[None]:
    address = settings.agent_server_address
    async with (
        open_runtime(SPEECH, settings) as runtime,
        Pool(runtime.pool.size, settings.model_worker_bytes).running() as stream_pool,
        ModelClient() as models,
        connect(address, settings) if address else nullcontext() as agents,
    ):
        means = Means(runtime, stream_pool, models)

        async def perform(task: Task) -> None:
            work = files.transcribe if task.run.operation.key == BATCH else files.synthesize
            await work(means, task)

        live = LiveServicer(means, agents, settings.service_token.get_secret_value())
        servicers = {speech_pb2.DESCRIPTOR: SpeechServicer(means), live_pb2.DESCRIPTOR: live}
        async with runtime.serving({SPEECH: perform}, servicers):
            yield


sys.exit(run_service("speech-service", SpeechServiceSettings, serving))
