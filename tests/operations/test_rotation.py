import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from backstay.errors import BackstayError, Code
from backstay.local.services import Service, environment_for
from backstay.shared.setting_types import Secret
from backstay.shared.settings import CannotStart
from backstay.shared.storage.connections import one_connection
from backstay.shared.storage.database import open_database
from backstay.shared.storage.setup import migrate_all, rotate_all
from backstay.shared.storage.stored_keys import StoredKeys
from tests.operations.deployment import STORES, Deployment
from tests.operations.keepsakes import Keepsakes
from tests.operations.tools import backstay, new_secret, psql
from tests.support.scripted_model import says
from tests.support.settings import storage_settings
from tests.support.waiting import eventually

KEY, PREVIOUS = "BACKSTAY_ENCRYPTION_KEY", "BACKSTAY_PREVIOUS_ENCRYPTION_KEY"
OLD, NEW = new_secret(), new_secret()

WRAPPED = "SELECT * FROM session_store.keys UNION ALL SELECT * FROM memory_service.keys"


@contextmanager
def steady_runs(api, model):
    """One run after another, none of which may be refused, fail or lose its text."""
    done = threading.Event()

    def keep_running():
        count = 0
        while not done.wait(0.1):
            result = api.start(model.script(says("Fine."), says("Fine.")).tag).result()
            assert result.get("output") == {"text": "Fine."}, result
            count += 1
        return count

    with ThreadPoolExecutor() as threads:
        runs = threads.submit(keep_running)
        try:
            yield
        finally:
            done.set()
        assert runs.result() > 0


def test_a_live_mesh_moves_to_a_new_key(tmp_path, database_url, model, probe_dir):
    deployment = Deployment(
        tmp_path, DATABASE_URL=database_url, MODEL_URL=model.url, PROBE_DIR=probe_dir, **{KEY: OLD}
    )
    variables = deployment.variables
    stores = [address for service in STORES for address in deployment.addresses[service]]
    memories = (f"Memory {number}" for number in itertools.count())

    def seal_with_the_new_key():
        deployment.admin.post(
            "/api/agent/memories", json={"kind": "user-preference", "text": next(memories)}
        )
        used = "SELECT max(get_byte(sealed, 1)) FROM"
        tables = "session_store.events", "memory_service.memories"
        return psql(database_url, *(f"{used} {table}" for table in tables)).split() == ["2", "2"]

    with (
        deployment,
        deployment.admin.new_actor("member") as early,
        deployment.admin.new_actor("member") as late,
    ):
        before = Keepsakes(early, model)
        with steady_runs(deployment.admin, model):
            variables |= {KEY: NEW, PREVIOUS: OLD}
            deployment.roll(STORES)

            status, said = backstay("rotate-key", **variables)
            assert (status, said.count("Data key 2 is new")) == (0, 2), said
            eventually(lambda: all("learnt a data key" in deployment.messages(at) for at in stores))
            eventually(seal_with_the_new_key)
            after = Keepsakes(late, model)
            assert [deployment.messages(at, "error") for at in stores] == [[]] * 4

            del variables[PREVIOUS]
            deployment.roll(STORES)
        before.assert_whole(early)
        after.assert_whole(late)

    for service in STORES:
        stale = variables | {KEY: OLD, "BACKSTAY_LISTEN": "127.0.0.1:0"}
        status, said = backstay("start", service, **stale)
        assert status == 78
        assert f"{KEY} is not the key that this database was encrypted with" in said


def settings(url, key, previous=None):
    return storage_settings(url, key, previous)


async def test_a_rotation_that_is_repeated_or_refused_changes_nothing(database_url):
    with pytest.raises(CannotStart, match="holds nothing of Backstay's"):
        await rotate_all(settings(database_url, NEW, OLD))
    await migrate_all(settings(database_url, OLD))
    stored = psql(database_url, WRAPPED)

    for key, previous, problem in [
        (NEW, None, f"also give the old one as {PREVIOUS}"),
        (NEW, new_secret(), f"Neither {KEY} nor {PREVIOUS}"),
        (OLD, OLD, "is the same as"),
    ]:
        with pytest.raises(CannotStart, match=problem):
            await rotate_all(settings(database_url, key, previous))
    # Replicas that are still to be restarted need the keys as they are.
    await migrate_all(settings(database_url, NEW, OLD))
    assert psql(database_url, WRAPPED) == stored

    await rotate_all(settings(database_url, NEW, OLD))
    rotated = psql(database_url, WRAPPED)
    assert len(rotated.split()) == 6
    assert not set(rotated.split()) & set(stored.split())
    await rotate_all(settings(database_url, NEW, OLD))
    await rotate_all(settings(database_url, NEW))
    assert psql(database_url, WRAPPED) == rotated


async def test_a_rotation_that_fails_at_the_second_schema_leaves_the_first_alone(database_url):
    await migrate_all(settings(database_url, OLD))
    psql(database_url, "UPDATE memory_service.keys SET wrapped = wrapped || 'x' WHERE id = 1")
    stored = psql(database_url, WRAPPED)

    with pytest.raises(CannotStart):
        await rotate_all(settings(database_url, NEW, OLD))

    assert psql(database_url, WRAPPED) == stored


class Replica:
    """A replica's keys, polled when the test says."""

    async def start(self, url, key, previous=None):
        self._url = url
        self._keys = StoredKeys("session_store", Secret(key), previous and Secret(previous))
        async with one_connection(url) as connection:
            self.keyring = await self._keys.load(connection)
        return self

    async def poll(self):
        async with open_database(self._url, "test") as database:
            await self._keys.poll(database, self.keyring)

    def seal(self):
        return self.keyring.seal(b"text", "owner", "place")

    def can_open(self, sealed):
        try:
            return self.keyring.open(sealed, "owner", "place") == b"text"
        except BackstayError as error:
            if error.code != Code.RUNTIME_UNAVAILABLE:
                raise
            return False


async def test_a_new_data_key_opens_at_one_poll_and_seals_from_the_next(database_url):
    await migrate_all(settings(database_url, OLD))
    quick, slow = [await Replica().start(database_url, NEW, OLD) for _ in range(2)]
    await rotate_all(settings(database_url, NEW, OLD))

    await quick.poll()
    assert slow.can_open(quick.seal())
    await quick.poll()
    assert not slow.can_open(quick.seal())
    await slow.poll()
    assert slow.can_open(quick.seal())


async def test_a_replica_left_on_the_old_key_says_so_once_and_keeps_its_keys(database_url, caplog):
    await migrate_all(settings(database_url, OLD))
    forgotten = await Replica().start(database_url, OLD)
    await rotate_all(settings(database_url, NEW, OLD))
    current = await Replica().start(database_url, NEW)

    await forgotten.poll()
    await forgotten.poll()

    assert caplog.messages.count("a new data key cannot be unwrapped") == 1
    assert not forgotten.can_open(current.seal())
    assert current.can_open(forgotten.seal())


async def test_a_key_that_the_database_has_lost_stops_sealing(database_url):
    await migrate_all(settings(database_url, OLD))
    await rotate_all(settings(database_url, NEW, OLD))
    running = await Replica().start(database_url, NEW)
    psql(database_url, "DELETE FROM session_store.keys WHERE id = 2")

    await running.poll()

    assert (await Replica().start(database_url, NEW)).can_open(running.seal())


def test_only_the_services_that_store_get_the_new_secrets():
    direct = "BACKSTAY_DIRECT_DATABASE_URL"
    given = {
        service: set(environment_for(service, {PREVIOUS: "x", direct: "x"}, ()))
        for service in Service
    }
    assert {service: names for service, names in given.items() if names} == {
        Service.SESSION_STORE: {PREVIOUS, direct},
        Service.MEMORY_SERVICE: {PREVIOUS},
    }
