"""A replica writes without reading, while things change behind its back."""

from types import SimpleNamespace

import pytest

from backstay.agent.v1.events_pb2 import OutputDelta
from backstay.agent.v1.runs_pb2 import RUN_STATUS_CANCELLED
from backstay.internal.store.v1.changes_pb2 import Admit, Append, Cancel, Change, CloseSession
from backstay.internal.store.v1.log_pb2 import Event, RunCompleted, RunStarted
from backstay.shared.ids import new_id
from backstay.shared.release import Release
from backstay.shared.storage.setup import open_storage
from session_store import recent
from session_store.audit.log import AuditLog
from session_store.background.announcements import Announcements
from session_store.grants import Grants
from session_store.rows import Rows
from session_store.writer import Writer
from tests.operations.tools import Cluster, new_secret
from tests.support.settings import storage_settings

BEHIND_ITS_BACK = {
    "a release": ("UPDATE session_store.directory SET release_revision = 1", "DIRECTORY_STALE"),
    "an actor": (
        "INSERT INTO session_store.actors VALUES ('actor', 'tenant', '{}', 1)",
        "DIRECTORY_STALE",
    ),
    "a tenant": ("INSERT INTO session_store.tenants VALUES ('tenant', '{}', 1)", "DIRECTORY_STALE"),
    "a limit": (
        """INSERT INTO session_store.limits (
            id, tenant, actor_id, measure, period, amount, resets_at, used, estimated, reserved
        ) VALUES (gen_random_uuid(), 'tenant', '', 'runs', 'day', 0, now(), 0, 0, 0)""",
        "RATE_LIMITED",
    ),
}


async def no_webhooks(*_, **__):
    return Release()


class Replica(Rows):
    def __init__(self, database, keyring):
        announcements = Announcements(SimpleNamespace(judge=no_webhooks))
        super().__init__(database, keyring, AuditLog(database, keyring).commits, 9, announcements)
        self.reads = self.revision = 0
        parts = recent.Recent(keyring), Grants(keyring, 30), lambda: True, lambda _: None
        self._writer = Writer(self, *parts)

    async def read(self, *arguments, **options):
        self.reads += 1
        return await super().read(*arguments, **options)

    async def commit(self, session_id, run_id="", **kind):
        change = Change(
            session_id=session_id, run_id=run_id, directory_revision=self.revision, **kind
        )
        self.sent = change
        (outcome,) = await self._writer.commit([change])
        return outcome

    async def admit(self, session_id=None, key=None):
        admit = Admit(
            tenant="tenant",
            actor_id="actor",
            idempotency_key=key or new_id(),
            new_session=session_id is None,
            timeout_seconds=100,
            started=RunStarted(message="Hello"),
            worker_id=new_id(),
        )
        return await self.commit(session_id or new_id(), new_id(), admit=admit)

    async def append(self, lease, version=0, **event):
        append = Append(lease_epoch=1, expected_version=version, events=[Event(**event)])
        return await self.commit(lease.session_id, lease.run_id, append=append)

    async def turn(self, session_id=None, key=None):
        lease = (await self.admit(session_id, key)).lease
        await self.append(lease, output_delta=OutputDelta(text="Hi"))
        assert (await self.append(lease, 1, run_completed=RunCompleted())).last_sequence
        return lease


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
async def storage(cluster, monkeypatch):
    monkeypatch.setattr(recent, "_SECONDS_WITHOUT_READING", 300)
    settings = storage_settings(cluster.new_database(), new_secret())
    async with open_storage(settings, "session_store") as opened:
        yield opened


async def test_only_the_first_change_is_read(storage):
    replica = Replica(*storage)

    second = await replica.turn((await replica.turn()).session_id)
    await replica.turn()

    assert (replica.reads, second.history_through, second.started_sequence) == (1, 3, 4)


@pytest.mark.parametrize("is_new", [False, True], ids=["known session", "new session"])
@pytest.mark.parametrize("what", BEHIND_ITS_BACK)
async def test_an_admission_is_bound_by_what_has_changed(storage, what, is_new):
    replica, (statement, code) = Replica(*storage), BEHIND_ITS_BACK[what]
    known = (await replica.turn()).session_id
    await storage[0].fetch(statement)

    outcome = await replica.admit(None if is_new else known)

    assert outcome.error.code == code
    assert len(await storage[0].fetch("SELECT FROM session_store.runs")) == 1


async def test_a_repeated_key_gives_the_first_run(storage):
    replica = Replica(*storage)
    first = await replica.turn(key="same")

    repeat = await replica.admit(first.session_id, key="same")

    assert (repeat.run.run_id, repeat.HasField("lease")) == (first.run_id, False)


async def test_an_admission_that_is_sent_again_does_not_revive_its_run(storage):
    replica = Replica(*storage)
    lease = (await replica.admit()).lease
    admission = replica.sent
    await replica.commit(lease.session_id, lease.run_id, cancel=Cancel())

    repeat = await replica.commit(lease.session_id, lease.run_id, admit=admission.admit)

    assert (repeat.run.status, repeat.HasField("lease")) == (RUN_STATUS_CANCELLED, False)


async def test_a_turn_follows_the_one_that_another_replica_took(storage):
    replica, other = Replica(*storage), Replica(*storage)
    session_id = (await replica.turn()).session_id
    ahead = (await other.admit(session_id)).lease

    assert (await replica.admit(session_id)).run.blocked_by == ahead.run_id


async def test_a_session_that_another_replica_deleted_takes_no_run(storage):
    replica, other = Replica(*storage), Replica(*storage)
    session_id = (await replica.turn()).session_id
    await other.commit(session_id, close_session=CloseSession(delete=True))
    replica.revision = 1  # A deletion is also a change to its tenant.

    assert (await replica.admit(session_id)).error.code == "NOT_FOUND"


@pytest.mark.parametrize("is_repeat", [False, True])
async def test_a_run_that_another_replica_cancelled_takes_no_event(storage, is_repeat):
    replica, other = Replica(*storage), Replica(*storage)
    lease = (await replica.admit()).lease
    await replica.append(lease, output_delta=OutputDelta(text="Hi"))
    await other.commit(lease.session_id, lease.run_id, cancel=Cancel())

    outcome = await replica.append(lease, 0 if is_repeat else 1, output_delta=OutputDelta(text="!"))

    told = (outcome.error.code, outcome.last_sequence)
    assert told == (("", 3) if is_repeat else ("LEASE_LOST", 0))


async def test_the_assumed_clock_counts_the_time_that_a_write_took(storage, monkeypatch):
    replica, clock, written_at = Replica(*storage), SimpleNamespace(seconds=0), []
    write = replica.write

    async def write_for_a_minute(ledger):
        written_at.append(ledger.now)
        await write(ledger)
        clock.seconds += 60

    monkeypatch.setattr(recent, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    monkeypatch.setattr(replica, "write", write_for_a_minute)

    await replica.admit()
    await replica.admit()

    read, assumed = written_at
    assert (replica.reads, (assumed - read).total_seconds()) == (1, 60)
