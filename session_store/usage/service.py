"""MeteringService."""

from backstay.internal.store.v1 import metering_pb2 as messages
from backstay.shared.storage.database import Database
from session_store.audit.log import AuditLog
from session_store.usage import limits, reports


class MeteringServicer:
    def __init__(self, database: Database, audit_log: AuditLog) -> None:
        self._audit_log = audit_log
        self._database = database

    async def read_totals(self, request: messages.ReadTotalsRequest) -> messages.ReadTotalsResponse:
        page = await reports.read_totals(self._database, request.asked)
        return messages.ReadTotalsResponse(page=page)

    async def read_attempts(
        self, request: messages.ReadAttemptsRequest
    ) -> messages.ReadAttemptsResponse:
        page = await reports.read_attempts(self._database, request.asked)
        return messages.ReadAttemptsResponse(page=page)

    async def read_limits(self, request: messages.ReadLimitsRequest) -> messages.ReadLimitsResponse:
        page = await limits.read_limits(self._database, request.asked)
        return messages.ReadLimitsResponse(page=page)

    async def put_limit(self, request: messages.PutLimitRequest) -> messages.PutLimitResponse:
        limit = await limits.put_limit(self._audit_log, request.asked, request.manager)
        return messages.PutLimitResponse(limit=limit)

    async def remove_limit(
        self, request: messages.RemoveLimitRequest
    ) -> messages.RemoveLimitResponse:
        await limits.remove_limit(
            self._database, self._audit_log, request.limit_id, request.manager
        )
        return messages.RemoveLimitResponse()
