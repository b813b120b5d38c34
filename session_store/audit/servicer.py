"""AuditStoreService."""

from backstay.internal.store.v1 import audit_pb2 as messages
from session_store.audit.log import AuditLog


class AuditServicer:
    def __init__(self, audit_log: AuditLog) -> None:
        self._audit_log = audit_log

    async def record_actions(
        self, request: messages.RecordActionsRequest
    ) -> messages.RecordActionsResponse:
        await self._audit_log.record(*request.actions, write_id=request.write_id)
        return messages.RecordActionsResponse()
