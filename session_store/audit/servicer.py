"""AuditStoreService."""

from backstay.internal.store.v1 import audit_pb2 as messages
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.audit.listing import export_records, find_records
from session_store.audit.log import AuditLog
from session_store.audit.queries import Cursors
from session_store.audit.totals import read_totals
from session_store.audit.verification import verify
from session_store.log import Log
from session_store.runs import read_run
from session_store.tables import Codec
from session_store.trajectory import read_trajectory


class AuditServicer:
    def __init__(self, database: Database, keyring: Keyring, audit_log: AuditLog) -> None:
        self._database = database
        self._keyring = keyring
        self._audit_log = audit_log
        self._cursors = Cursors(keyring)

    async def record_actions(
        self, request: messages.RecordActionsRequest
    ) -> messages.RecordActionsResponse:
        await self._audit_log.record(*request.actions, write_id=request.write_id)
        return messages.RecordActionsResponse()

    async def find_records(
        self, request: messages.FindRecordsRequest
    ) -> messages.FindRecordsResponse:
        page = await find_records(self._database, self._cursors, request.asked)
        return messages.FindRecordsResponse(page=page)

    async def read_records(
        self, request: messages.ReadRecordsRequest
    ) -> messages.ReadRecordsResponse:
        page = await export_records(self._database, self._cursors, request.asked)
        return messages.ReadRecordsResponse(page=page)

    async def count_records(
        self, request: messages.CountRecordsRequest
    ) -> messages.CountRecordsResponse:
        page = await read_totals(self._database, self._cursors, request.asked)
        return messages.CountRecordsResponse(page=page)

    async def check_chains(
        self, request: messages.CheckChainsRequest
    ) -> messages.CheckChainsResponse:
        if not request.asked.cursor:
            await self._audit_log.checkpoint()
        page = await verify(self._database, self._keyring, request.asked)
        return messages.CheckChainsResponse(page=page)

    async def read_trajectory(
        self, request: messages.ReadTrajectoryRequest
    ) -> messages.ReadTrajectoryResponse:
        run = await read_run(self._database, Codec(self._keyring), request.asked.run_id)
        log = Log(self._database, self._keyring)
        page = await read_trajectory(self._database, log, run, request.asked)
        return messages.ReadTrajectoryResponse(page=page)
