import asyncpg
import pytest

from backstay.admin.v1.audit_pb2 import VerifyAuditRequest
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared.storage.setup import open_storage
from session_store.audit.log import AuditLog
from session_store.audit.queries import Cursors
from session_store.audit.verification import verify
from tests.operations.tools import Cluster, new_secret
from tests.support.settings import storage_settings


class Storage:
    """The store's schema on a real PostgreSQL, with no service on it."""

    def __init__(self, settings, database, keyring):
        self.settings = settings
        self.database = database
        self.keyring = keyring
        self.cursors = Cursors(keyring)
        self.log = self.new_replica()

    def new_replica(self):
        return AuditLog(self.database, self.keyring)

    async def fill(self, count, writer=None, **fields):
        fields = {"tenant": "acme", "actor_id": "a", "name": "thing.do"} | fields
        actions = [Action(target=str(number), **fields) for number in range(count)]
        await (writer or self.log.commits).append(actions)

    async def tamper(self, statements):
        """As the table's owner can."""
        connection = await asyncpg.connect(self.settings.database_url.get_secret_value())
        await connection.execute(
            "SET search_path = session_store; ALTER TABLE audit DISABLE TRIGGER append_only;"
            f"{statements}; ALTER TABLE audit ENABLE ALWAYS TRIGGER append_only"
        )
        await connection.close()

    async def verify(self, **fields):
        """The places of the faults. `checked` and `head` are then set."""
        request, places, self.checked = VerifyAuditRequest(**fields), set(), 0
        while True:
            page = await verify(self.database, self.keyring, request)
            places |= {fault.place for fault in page.faults}
            self.checked, self.head = self.checked + page.records, page.head
            if not page.next_cursor:
                return places
            request = VerifyAuditRequest(cursor=page.next_cursor)


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
async def storage(cluster):
    settings = storage_settings(cluster.new_database(), new_secret())
    async with open_storage(settings, "session_store") as opened:
        yield Storage(settings, *opened)
