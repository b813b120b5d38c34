"""AuditService. Nothing is returned until its reading has been recorded."""

from typing import Any

import grpc

from backstay.admin.v1 import audit_pb2 as public
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import audit_pb2 as internal
from backstay.internal.store.v1 import audit_pb2_grpc
from backstay.shared.audit import Auditor, action
from backstay.shared.directory import Directory
from backstay.shared.guard import DEFAULT_TENANT, READ_AUDIT, VERIFY_AUDIT, Actor, Guard
from backstay.shared.rpc.channel import Peer, RequestT, ResponseT


class AuditServicer:
    def __init__(self, store: Peer, directory: Directory) -> None:
        self._store = store
        self._stub = audit_pb2_grpc.AuditStoreServiceStub(store.channel)
        self._directory = directory
        self._auditor = Auditor(store)

    async def list_audit_records(
        self, request: public.ListAuditRecordsRequest, caller: Actor
    ) -> public.ListAuditRecordsResponse:
        request.tenant = await self._readable(request.tenant, caller)
        found = await self._call(self._stub.FindRecords, internal.FindRecordsRequest(asked=request))
        await self._auditor.record(action(caller, "audit.list", tenant=request.tenant))
        return found.page

    async def export_audit_records(
        self, request: public.ExportAuditRecordsRequest, caller: Actor
    ) -> public.ExportAuditRecordsResponse:
        tenant = await self._readable(request.tenant, caller)
        if caller.tenant != DEFAULT_TENANT:
            request.tenant = tenant
        found = await self._call(self._stub.ReadRecords, internal.ReadRecordsRequest(asked=request))
        records = found.page.records
        # A page holds one tenant's records, and that tenant gets to see who read them.
        whose = records[0].tenant if records else tenant
        await self._auditor.record(
            action(caller, "audit.export", tenant=whose, records=len(records))
        )
        return found.page

    async def list_audit_totals(
        self, request: public.ListAuditTotalsRequest, caller: Actor
    ) -> public.ListAuditTotalsResponse:
        request.tenant = await self._readable(request.tenant, caller)
        found = await self._call(
            self._stub.CountRecords, internal.CountRecordsRequest(asked=request)
        )
        await self._auditor.record(action(caller, "audit.totals", tenant=request.tenant))
        return found.page

    async def verify_audit(
        self, request: public.VerifyAuditRequest, caller: Actor
    ) -> public.VerifyAuditResponse:
        await self._directory.judge(lambda guard: guard.require(caller.id, VERIFY_AUDIT))
        if caller.tenant != DEFAULT_TENANT:
            message = (
                f"The log is every tenant's, so only the tenant {DEFAULT_TENANT} may check it."
            )
            raise BackstayError(Code.FORBIDDEN, message)
        found = await self._call(self._stub.CheckChains, internal.CheckChainsRequest(asked=request))
        facts: dict[str, Any] = {"records": found.page.records, "faults": len(found.page.faults)}
        await self._auditor.record(action(caller, "audit.verify", **facts))
        return found.page

    async def _readable(self, named: str, caller: Actor) -> str:
        tenant = named or caller.tenant

        def judge(guard: Guard) -> None:
            guard.require(caller.id, READ_AUDIT)
            if not guard.manages(caller, tenant, READ_AUDIT):
                raise BackstayError(Code.FORBIDDEN, "You may read only your own tenant's records.")

        await self._directory.judge(judge)
        if len(tenant) > 128 or not tenant.isprintable():
            raise BackstayError(Code.INVALID_INPUT, "That cannot be a tenant's name.")
        return tenant

    async def _call(
        self, method: "grpc.aio.UnaryUnaryMultiCallable[RequestT, ResponseT]", request: RequestT
    ) -> ResponseT:
        return await self._store.call(method, request, timeout=5, repeatable=True)
