"""UsageService. This decides whose usage a call is about, and the store does the rest."""

from typing import TypeVar

from backstay.agent.v1 import usage_pb2
from backstay.internal.store.v1 import metering_pb2, metering_pb2_grpc
from backstay.shared.audit import Auditor, action
from backstay.shared.directory import Directory
from backstay.shared.guard import DEFAULT_TENANT, MANAGE_LIMITS, READ_USAGE, Actor, Guard
from backstay.shared.ids import not_found
from backstay.shared.roster import ALL_TENANTS
from backstay.shared.rpc.channel import Peer

Asked = TypeVar(
    "Asked",
    usage_pb2.ReportUsageRequest,
    usage_pb2.ListAttemptsRequest,
    usage_pb2.ListLimitsRequest,
    usage_pb2.SetLimitRequest,
)


class UsageServicer:
    def __init__(self, store: Peer, directory: Directory) -> None:
        self._store = store
        self._stub = metering_pb2_grpc.MeteringServiceStub(store.channel)
        self._directory = directory
        self._auditor = Auditor(store)

    async def report_usage(
        self, request: usage_pb2.ReportUsageRequest, caller: Actor
    ) -> usage_pb2.ReportUsageResponse:
        await self._allow_reading(caller, request)
        reading = metering_pb2.ReadTotalsRequest(asked=request)
        return (await self._store.call(self._stub.ReadTotals, reading, repeatable=True)).page

    async def list_attempts(
        self, request: usage_pb2.ListAttemptsRequest, caller: Actor
    ) -> usage_pb2.ListAttemptsResponse:
        await self._allow_reading(caller, request)
        reading = metering_pb2.ReadAttemptsRequest(asked=request)
        return (await self._store.call(self._stub.ReadAttempts, reading, repeatable=True)).page

    async def list_limits(
        self, request: usage_pb2.ListLimitsRequest, caller: Actor
    ) -> usage_pb2.ListLimitsResponse:
        _narrow(await self._directory.refresh(), caller, request, READ_USAGE, MANAGE_LIMITS)
        reading = metering_pb2.ReadLimitsRequest(asked=request)
        return (await self._store.call(self._stub.ReadLimits, reading, repeatable=True)).page

    async def set_limit(
        self, request: usage_pb2.SetLimitRequest, caller: Actor
    ) -> usage_pb2.SetLimitResponse:
        guard = await self._directory.refresh()
        manager = _manager(guard, caller, "limit.set")
        _narrow(guard, caller, request, MANAGE_LIMITS)
        putting = metering_pb2.PutLimitRequest(asked=request, manager=manager)
        put = await self._store.call(self._stub.PutLimit, putting, repeatable=True)
        return usage_pb2.SetLimitResponse(limit=put.limit)

    async def delete_limit(
        self, request: usage_pb2.DeleteLimitRequest, caller: Actor
    ) -> usage_pb2.DeleteLimitResponse:
        manager = _manager(await self._directory.refresh(), caller, "limit.delete")
        removing = metering_pb2.RemoveLimitRequest(limit_id=request.limit_id, manager=manager)
        await self._store.call(self._stub.RemoveLimit, removing, repeatable=False)
        return usage_pb2.DeleteLimitResponse()

    async def _allow_reading(self, caller: Actor, asked: Asked) -> None:
        _narrow(await self._directory.refresh(), caller, asked, READ_USAGE)
        if asked.actor_id != caller.id:
            target = asked.actor_id or asked.tenant
            await self._auditor.record(action(caller, "usage.read", target, tenant=asked.tenant))


def _manager(guard: Guard, caller: Actor, doing: str) -> metering_pb2.LimitManager:
    guard.require(guard.confirm(caller).id, MANAGE_LIMITS)
    return metering_pb2.LimitManager(
        action=action(caller, doing),
        tenant=caller.tenant,
        is_operator=caller.tenant == DEFAULT_TENANT,
    )


def _narrow(guard: Guard, caller: Actor, asked: Asked, *permissions: str) -> None:
    """Fill in the request's tenant, and its actor unless the caller may see the whole tenant."""
    noun = "actor" if asked.actor_id else "tenant"
    home = guard.actor(asked.actor_id).tenant if asked.actor_id else None
    tenant = asked.tenant = asked.tenant or home or caller.tenant
    if home not in (None, tenant) or tenant == ALL_TENANTS or tenant not in guard.roster.tenants:
        raise not_found(noun)
    if not any(guard.manages(caller, tenant, permission) for permission in permissions):
        if tenant != caller.tenant or asked.actor_id not in ("", caller.id):
            raise not_found(noun)
        asked.actor_id = caller.id
