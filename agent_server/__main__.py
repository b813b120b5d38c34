import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from agent_server.api.actors import ActorServicer
from agent_server.api.administration import Administration
from agent_server.api.audit import AuditServicer
from agent_server.api.background import BackgroundServicer
from agent_server.api.contexts import ContextServicer
from agent_server.api.deployments import DeploymentServicer
from agent_server.api.engines import EngineServicer
from agent_server.api.imported_sessions import ImportedSessionServicer
from agent_server.api.operations import OperationServicer
from agent_server.api.releases import ReleaseServicer
from agent_server.api.sessions import SessionServicer
from agent_server.api.sign_ins import SignInServicer
from agent_server.api.skills import SkillServicer
from agent_server.api.sources import SourceServicer
from agent_server.api.teams import TeamServicer
from agent_server.api.tenants import TenantServicer
from agent_server.api.usage import UsageServicer
from agent_server.api.work_items import WorkItemServicer
from agent_server.api.workflows import WorkflowServicer
from agent_server.background.schedules import Schedules, Ticker
from agent_server.background.webhooks import Webhooks
from agent_server.clients.engine import ClientEngine
from agent_server.clients.servicer import ClientSessionServicer
from agent_server.context.conversations import Conversations
from agent_server.context.gathering import Gatherer
from agent_server.context.knowledge import KnowledgeGatherer
from agent_server.context.memories import Memories
from agent_server.delegation import Children
from agent_server.direct.loop import DirectEngine
from agent_server.direct.tool_calls import ToolCaller
from agent_server.engines.engine import ExternalEngine
from agent_server.proxy import ModelProxy
from agent_server.readiness import Readiness
from agent_server.remote_agents.engine import RemoteEngine
from agent_server.teams.calls import Teams
from agent_server.vision.images import Images
from agent_server.workflows.engine import WorkflowEngine
from backstay.admin.v1 import (
    actors_pb2,
    audit_pb2,
    background_pb2,
    deployments_pb2,
    releases_pb2,
    skills_pb2,
    tenants_pb2,
)
from backstay.agent.v1 import (
    artifacts_pb2,
    client_sessions_pb2,
    contexts_pb2,
    delegation_pb2,
    engines_pb2,
    imported_sessions_pb2,
    operations_pb2,
    runs_pb2,
    sessions_pb2,
    sign_ins_pb2,
    sources_pb2,
    teams_pb2,
    trajectories_pb2,
    usage_pb2,
    work_items_pb2,
    workflows_pb2,
)
from backstay.shared.capacity import Capacity
from backstay.shared.directory import Directory, RemoteDirectory
from backstay.shared.engines import ENGINES
from backstay.shared.guard import Guard
from backstay.shared.jobs import Jobs
from backstay.shared.models import ModelClient
from backstay.shared.process import run_service
from backstay.shared.refusals import Refusals
from backstay.shared.release import REMOTE_ENGINE
from backstay.shared.rpc.channel import connect
from backstay.shared.rpc.server import serve_grpc
from backstay.shared.run_api.artifacts import ArtifactServicer
from backstay.shared.run_api.delegation import DelegationServicer
from backstay.shared.run_api.runs import RunServicer
from backstay.shared.run_api.trajectories import TrajectoryServicer
from backstay.shared.runner.engine import Engine
from backstay.shared.runner.runner import Runner
from backstay.shared.settings import AgentServerSettings
from backstay.shared.store.commits import CommitStream
from backstay.shared.store.feed import EventFeed
from backstay.shared.tasks import repeating
from backstay.shared.temporal import Temporal


@asynccontextmanager
async def serving(settings: AgentServerSettings) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        store = await enter(connect(settings.session_store_address, settings))
        tool_host = await enter(connect(settings.tool_host_address, settings))
        memory = await enter(connect(settings.memory_service_address, settings))
        commits = await enter(CommitStream(store).running())
        feed = await enter(EventFeed(store, settings.stream_heartbeat_seconds).running())
        directory = Directory(RemoteDirectory(store))

        models = await enter(ModelClient())
        images = Images(store)
        capacity = Capacity(lambda: runner.peers + 1)
        children = Children(store)
        tools = ToolCaller(tool_host, children, Teams(store, commits, children))
        memories = Memories(memory)
        gatherers: list[Gatherer] = [tools, memories, KnowledgeGatherer(memory)]
        direct = DirectEngine(
            models, tools, Conversations(store), capacity, images, gatherers, memories
        )
        proxy = ModelProxy(models, capacity)
        external = await enter(
            ExternalEngine(settings, direct, tools, store, commits, proxy).running()
        )
        workflows = WorkflowEngine(
            store,
            direct,
            tools,
            settings.max_artifact_bytes,
            Jobs(commits, directory),
        )
        schedules = Schedules(store, directory)
        ticker = Ticker(schedules, directory) if settings.tick_schedules else None
        workflow: Engine = workflows
        if settings.temporal_address:
            temporal = Temporal(settings)  # It says so if the extra is not installed.
            from agent_server.workflows.temporal.engine import TemporalEngine

            driven = TemporalEngine(temporal, workflows, commits)
            workflow = await enter(driven.running(schedules, directory, ticker))
        remote = await enter(RemoteEngine(store, direct.conversations).running())
        client = ClientEngine(store, proxy)
        runner: Runner = Runner(
            store,
            commits,
            directory,
            {
                "direct": direct,
                "workflow": workflow,
                "client": client,
                REMOTE_ENGINE: remote,
                **dict.fromkeys(ENGINES, external),
            },
            settings.max_active_runs,
            foresee=direct.foresee,
        )
        runs = RunServicer(
            store,
            commits,
            feed,
            directory,
            runner,
            images.check,
            capacity.no_room,
            external.installed.require,
        )
        administration = Administration(store, directory)
        servicers = {
            audit_pb2.DESCRIPTOR: AuditServicer(store, directory),
            trajectories_pb2.DESCRIPTOR: TrajectoryServicer(store, directory, runs),
            contexts_pb2.DESCRIPTOR: ContextServicer(store, directory),
            operations_pb2.DESCRIPTOR: OperationServicer(directory),
            runs_pb2.DESCRIPTOR: runs,
            sessions_pb2.DESCRIPTOR: SessionServicer(store, commits, directory),
            client_sessions_pb2.DESCRIPTOR: ClientSessionServicer(
                store, commits, directory, runner, capacity, runs
            ),
            imported_sessions_pb2.DESCRIPTOR: ImportedSessionServicer(store, tool_host, directory),
            usage_pb2.DESCRIPTOR: UsageServicer(store, directory),
            deployments_pb2.DESCRIPTOR: DeploymentServicer(directory, Readiness(models), capacity),
            engines_pb2.DESCRIPTOR: EngineServicer(directory, external.installed),
            releases_pb2.DESCRIPTOR: ReleaseServicer(store, directory),
            artifacts_pb2.DESCRIPTOR: ArtifactServicer(
                store, directory, settings.max_artifact_bytes
            ),
            work_items_pb2.DESCRIPTOR: WorkItemServicer(store, commits, directory),
            workflows_pb2.DESCRIPTOR: WorkflowServicer(store, commits, directory, runs),
            delegation_pb2.DESCRIPTOR: DelegationServicer(store, runs),
            teams_pb2.DESCRIPTOR: TeamServicer(store, directory, runs),
            actors_pb2.DESCRIPTOR: ActorServicer(administration),
            sign_ins_pb2.DESCRIPTOR: SignInServicer(
                administration, settings.service_token.get_secret_value()
            ),
            sources_pb2.DESCRIPTOR: SourceServicer(store, directory, administration),
            skills_pb2.DESCRIPTOR: SkillServicer(store, administration),
            tenants_pb2.DESCRIPTOR: TenantServicer(administration),
            background_pb2.DESCRIPTOR: BackgroundServicer(store, administration, schedules),
        }
        await enter(
            serve_grpc(
                settings,
                directory,
                servicers,
                grace_seconds=0.5,
                on_refusal=Refusals(store, directory).record,
                probe=lambda: directory.judge(Guard.require_release),
            )
        )
        await enter(Webhooks(store, directory).running())
        if ticker and not settings.temporal_address:
            await enter(repeating(ticker.tick))
        # Entered last and so left first: while runs drain, callers can still watch and cancel them.
        await enter(runner.running(settings.drain_seconds))
        yield


sys.exit(run_service("agent-server", AgentServerSettings, serving))
