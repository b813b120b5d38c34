"""TrajectoryService. Nothing is returned until its reading has been recorded."""

from functools import partial

from backstay.agent.v1.trajectories_pb2 import GetTrajectoryRequest, GetTrajectoryResponse
from backstay.internal.store.v1.audit_pb2 import ReadTrajectoryRequest
from backstay.internal.store.v1.audit_pb2_grpc import AuditStoreServiceStub
from backstay.shared.audit import Auditor, action
from backstay.shared.directory import Directory
from backstay.shared.guard import READ_RUNS, Actor
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_api.runs import RunServicer


class TrajectoryServicer:
    def __init__(self, store: Peer, directory: Directory, runs: RunServicer) -> None:
        method = AuditStoreServiceStub(store.channel).ReadTrajectory
        self._read = partial(store.call, method, timeout=5, repeatable=True)
        self._directory = directory
        self._runs = runs
        self._auditor = Auditor(store)

    async def get_trajectory(
        self, request: GetTrajectoryRequest, caller: Actor
    ) -> GetTrajectoryResponse:
        await self._runs.read(request.run_id, caller, READ_RUNS)
        page: GetTrajectoryResponse = (await self._read(ReadTrajectoryRequest(asked=request))).page
        key = page.run.operation_key
        for step in page.steps:
            if step.release_digest:
                release = await self._directory.release(step.release_digest)
                step.engine = release.operations[key].engine
        await self._auditor.record(action(caller, "trajectory.read", key, run_id=request.run_id))
        return page
