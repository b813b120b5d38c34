import os
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager

import msgspec

from backstay.internal.store.v1 import directory_pb2_grpc
from backstay.internal.store.v1.directory_pb2 import PublishReleaseRequest
from backstay.internal.tools.v1 import tools_pb2
from backstay.shared.directory import Directory, RemoteDirectory
from backstay.shared.limits import MIB
from backstay.shared.network.connections import Connections
from backstay.shared.process import run_service
from backstay.shared.project import Project, ProjectError
from backstay.shared.project.loading import load_without_secrets
from backstay.shared.rpc.channel import connect
from backstay.shared.rpc.server import serve_grpc
from backstay.shared.settings import CannotStart, ToolHostSettings
from backstay.shared.store.commits import CommitStream
from backstay.shared.store.heartbeat import Heartbeat
from backstay.shared.tasks import patiently
from tool_host.commands import Commands
from tool_host.tools import ToolServicer


def load_and_serve(settings: ToolHostSettings) -> AbstractAsyncContextManager[None]:
    """Modules load before the event loop starts, as they do under `backstay check`."""
    try:
        return serving(settings, load_without_secrets(settings.project, require_keys=False))
    except ProjectError as problems:
        raise CannotStart(str(problems)) from None


@asynccontextmanager
async def serving(settings: ToolHostSettings, project: Project) -> AsyncIterator[None]:
    async with (
        connect(settings.session_store_address, settings) as store,
        CommitStream(store).running() as commits,
        Heartbeat(store).beating() as heartbeat,
        aclosing(Connections()) as connections,
    ):
        publish = directory_pb2_grpc.DirectoryServiceStub(store.channel).PublishRelease
        release = PublishReleaseRequest(release_json=msgspec.json.encode(project.release))
        await patiently(lambda: store.call(publish, release))

        directory = Directory(RemoteDirectory(store))
        commands = Commands(commits, heartbeat.worker_id)
        servicers = {tools_pb2.DESCRIPTOR: ToolServicer(project, directory, commands, connections)}
        # A call that is cut off is asked again: a query reruns, and a command gives its receipt.
        async with serve_grpc(
            settings, directory, servicers, grace_seconds=2, max_message_bytes=16 * MIB
        ):
            yield
        await commands.let_finish()


status = run_service("tool-host", ToolHostSettings, load_and_serve)
sys.stdout.flush()
# A blocking query that nobody waits for any more would otherwise hold the exit up.
os._exit(status)
