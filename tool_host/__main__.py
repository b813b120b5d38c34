import os
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager

from backstay.internal.tools.v1 import adapters_pb2, session_providers_pb2, tools_pb2
from backstay.shared.directory import Directory, RemoteDirectory
from backstay.shared.jobs import Jobs
from backstay.shared.limits import MIB
from backstay.shared.process import run_service
from backstay.shared.rpc.channel import connect
from backstay.shared.rpc.server import serve_grpc
from backstay.shared.settings import ToolHostSettings
from backstay.shared.store.commits import CommitStream
from backstay.shared.store.heartbeat import Heartbeat
from tool_host.adapters import AdapterServicer
from tool_host.commands import Commands
from tool_host.compatibility import Compatibility
from tool_host.http import Network
from tool_host.mcp_servers.servers import McpServers
from tool_host.reloading import LiveProject, ProjectFiles
from tool_host.session_providers import SessionProviderServicer
from tool_host.tools import ToolServicer


def load_and_serve(settings: ToolHostSettings) -> AbstractAsyncContextManager[None]:
    return serving(settings, ProjectFiles(settings))


@asynccontextmanager
async def serving(settings: ToolHostSettings, files: ProjectFiles) -> AsyncIterator[None]:
    async with (
        connect(settings.session_store_address, settings) as store,
        connect(settings.memory_service_address, settings) as memory,
        CommitStream(store).running() as commits,
        Heartbeat(store).beating() as heartbeat,
        aclosing(Network()) as network,
        LiveProject(settings, files, store, heartbeat.worker_id).following() as project,
        McpServers(project, network).running() as mcp,
    ):
        directory = Directory(RemoteDirectory(store))
        commands = Commands(commits, heartbeat.worker_id)
        compatibility = Compatibility(store, directory)
        tools = ToolServicer(
            project.current,
            directory,
            commands,
            network,
            compatibility,
            memory,
            store,
            Jobs(commits, directory),
            mcp=mcp,
        )
        servicers = {
            tools_pb2.DESCRIPTOR: tools,
            session_providers_pb2.DESCRIPTOR: SessionProviderServicer(
                project.current, directory, network
            ),
            adapters_pb2.DESCRIPTOR: AdapterServicer(project.current, directory),
        }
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
