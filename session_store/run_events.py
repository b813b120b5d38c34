"""RunLogService."""

from backstay.internal.store.v1.workflows_pb2 import ReadRunEventsRequest, ReadRunEventsResponse
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.log import ALL_KINDS, Log
from session_store.runs import read_run
from session_store.tables import Codec


class RunLogServicer:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._codec = Codec(keyring)
        self._log = Log(database, keyring)

    async def read_run_events(self, request: ReadRunEventsRequest) -> ReadRunEventsResponse:
        run = await read_run(self._database, self._codec, request.run_id)
        events, more = await self._log.read(
            run.session_id,
            after=max(request.after, run.first_sequence - 1),
            through=run.last_sequence,
            run_id=run.id,
            without=ALL_KINDS.difference(request.kinds),
        )
        through = events[-1].sequence if more else run.last_sequence
        return ReadRunEventsResponse(events=events, last=not more, through=through)
