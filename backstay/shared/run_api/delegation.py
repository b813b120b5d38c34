"""DelegationService."""

from backstay.agent.v1 import delegation_pb2 as messages
from backstay.internal.store.v1.delegation_pb2 import FindChildrenRequest, SumRunUsageRequest
from backstay.internal.store.v1.delegation_pb2_grpc import DelegationStoreServiceStub
from backstay.shared.audit import Auditor, action
from backstay.shared.guard import READ_RUNS, Actor
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_api.runs import RunServicer


class DelegationServicer:
    def __init__(self, store: Peer, runs: RunServicer) -> None:
        self._store = store
        self._stub = DelegationStoreServiceStub(store.channel)
        self._runs = runs
        self._auditor = Auditor(store)

    async def list_run_children(
        self, request: messages.ListRunChildrenRequest, caller: Actor
    ) -> messages.ListRunChildrenResponse:
        await self._runs.read(request.run_id, caller, READ_RUNS)
        finding = FindChildrenRequest(asked=request)
        return (await self._store.call(self._stub.FindChildren, finding, repeatable=True)).page

    async def get_run_usage(
        self, request: messages.GetRunUsageRequest, caller: Actor
    ) -> messages.GetRunUsageResponse:
        found = await self._runs.read(request.run_id, caller, READ_RUNS)
        if caller.id != found.actor_id:
            read = action(caller, "usage.read", found.actor_id, run_id=found.run.run_id)
            await self._auditor.record(read)
        summing = SumRunUsageRequest(run_id=found.run.run_id)
        return (await self._store.call(self._stub.SumRunUsage, summing, repeatable=True)).usage
