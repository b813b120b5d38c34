"""Writing the chains, and finding what was done to them behind the store's back."""

import asyncio
import os
from dataclasses import replace

import asyncpg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.errors import BackstayError
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared.setting_types import Secret
from backstay.shared.storage.keyring import Keyring
from backstay.shared.storage.setup import open_storage, rotate_all
from session_store.audit.heads import format_heads, parse_heads
from session_store.audit.log import AuditLog
from session_store.audit.records import AUDIT, Head, Record
from session_store.audit.verification import PAGE_RECORDS
from tests.audit.conftest import Storage
from tests.operations.tools import new_secret, postgres_program

DONE = Action(tenant="acme", actor_id="a", name="thing.do")
ADD_WORKER = """
WITH done AS (
    INSERT INTO session_store.workers SELECT gen_random_uuid(), true, now() WHERE $1 RETURNING id
)
"""
EDITS = {
    "at": "at + '1 microsecond'",
    "tenant": "'other'",
    "actor_id": "'b'",
    "action": "'thing.undo'",
    "target": "''",
    "run_id": "gen_random_uuid()",
    "code": "'FORBIDDEN'",
    "facts": "'{}'",
    "digest": "'x'",
    "redactions": "1",
    "repeats": "1",
    "write_id": "'x'",
}


def copy_of(position, changes):
    return (
        f"CREATE TEMP TABLE copied AS SELECT * FROM audit WHERE position = {position};"
        f"UPDATE copied SET {changes}; INSERT INTO audit SELECT * FROM copied"
    )


async def count(storage, table):
    return (await storage.database.fetch_row(f"SELECT count(*) FROM session_store.{table}"))[0]


async def test_an_edit_of_any_column_is_found(storage):
    assert set(Record._fields) - set(EDITS) == {"chain", "position", "link"}
    await storage.fill(2 * len(EDITS))
    assert await storage.verify() == set()

    edited = {2 * number: edit for number, edit in enumerate(EDITS.items(), 1)}
    await storage.tamper(
        ";".join(
            f"UPDATE audit SET {c} = {to} WHERE position = {n}" for n, (c, to) in edited.items()
        )
    )

    assert await storage.verify() == {f"0:{position}" for position in edited}


@pytest.mark.parametrize(
    ("statements", "places"),
    [
        ("DELETE FROM audit WHERE position = 3", {"0:3"}),
        ("DELETE FROM audit WHERE position < 3", {"0:1"}),
        (
            "DELETE FROM audit WHERE position = 4;UPDATE audit SET position = 4 WHERE position = 5",
            {"0:4"},
        ),
        (
            "UPDATE audit SET position = -position WHERE position IN (2, 3);"
            "UPDATE audit SET position = 5 + position WHERE position < 0",
            {"0:2", "0:3", "0:4"},
        ),
        (copy_of(5, "position = 6"), {"0:6"}),
        (copy_of(1, "position = -7"), {"0:-7", "0:-6"}),
        (copy_of(1, "chain = 999"), {"999:1"}),
    ],
    ids=["removed", "start cut", "renumbered", "swapped", "added", "put before", "own chain"],
)
async def test_a_removed_moved_or_inserted_record_is_found(storage, statements, places):
    await storage.fill(5)
    await storage.tamper(statements)

    assert await storage.verify() == places


async def test_a_check_goes_over_pages_and_chains_and_misses_nothing_between_them(storage):
    await storage.fill(PAGE_RECORDS + 10)
    await storage.log.record(DONE, DONE)
    assert (await storage.verify(), storage.checked) == (set(), PAGE_RECORDS + 12)

    twin = copy_of(PAGE_RECORDS, "actor_id = 'b'")
    await storage.tamper(f"ALTER TABLE audit DROP CONSTRAINT audit_pkey; {twin}")

    assert f"0:{PAGE_RECORDS}" in await storage.verify()


async def test_a_chain_that_was_rewritten_without_the_key_fails_throughout(storage):
    forger = AuditLog(storage.database, Keyring({0: os.urandom(32)}))
    await storage.fill(3, forger.commits)

    assert await storage.verify() == {"0:1", "0:2", "0:3"}


async def test_a_cut_tail_is_found_with_an_earlier_head_even_after_it_has_grown_again(storage):
    await storage.fill(5)
    await storage.verify()
    head = storage.head
    assert await storage.verify(head=head) == set()

    await storage.tamper("DELETE FROM audit WHERE position > 3")
    assert await storage.verify() == set()
    assert await storage.verify(head=head) == {"0:5"}
    await storage.fill(4, storage.new_replica().commits)
    assert await storage.verify(head=head) == {"0:5"}


async def test_a_tail_cut_under_a_writer_stays_a_gap_that_a_later_check_can_start_after(storage):
    await storage.fill(5)
    await storage.tamper("DELETE FROM audit WHERE position > 3")
    await storage.fill(1)
    assert await storage.verify() == {"0:4"}

    await storage.fill(2)
    assert (await storage.verify(cursor=storage.head), storage.checked) == (set(), 2)


async def test_a_checkpoint_vouches_for_a_chain_that_nobody_writes_any_more(storage):
    await storage.fill(2)
    await storage.log.record(DONE)
    await storage.log.checkpoint()
    await storage.log.checkpoint()
    assert (await storage.verify(), storage.checked) == (set(), 5)

    await storage.tamper("DELETE FROM audit WHERE chain = 1")

    assert await storage.verify() == {"1:1"}


async def test_the_database_refuses_all_but_appending(storage):
    await storage.fill(1)
    table = AUDIT.name

    for statement in (f"UPDATE {table} SET code = ''", f"DELETE FROM {table}", f"TRUNCATE {table}"):
        with pytest.raises(asyncpg.InsufficientPrivilegeError, match="append-only"):
            await storage.database.fetch(statement)


async def test_replicas_that_write_at_once_lose_nothing_and_end_on_chains_of_their_own(storage):
    writers = [storage.new_replica().commits for _ in range(4)]

    async def keep_writing(writer):
        for _ in range(25):
            await storage.fill(2, writer)

    await asyncio.gather(*map(keep_writing, writers))

    assert (await storage.verify(), storage.checked) == (set(), 200)
    assert len({writer.chain for writer in writers}) == 4


async def test_a_write_that_is_sent_again_is_recorded_once(storage):
    for replica in (storage.log, storage.log, storage.new_replica()):
        await replica.record(DONE, DONE, write_id=b"the same")
    await storage.log.record(DONE, write_id=b"another")

    assert (await storage.verify(), storage.checked) == (set(), 3)


async def test_a_writer_whose_answer_was_lost_carries_on(storage):
    await storage.fill(1)
    before = storage.log.commits.head
    await storage.fill(1)
    storage.log.commits.head = before
    await storage.fill(1)

    assert (await storage.verify(), storage.checked) == (set(), 3)


async def test_a_statement_and_its_record_commit_together_or_not_at_all(storage):
    assert await storage.log.fetch(DONE, ADD_WORKER, False) == []
    with pytest.raises(asyncpg.DivisionByZeroError):
        await storage.log.fetch(DONE, "WITH done AS (SELECT 1 / $1)", 0)
    await storage.tamper("ALTER TABLE audit ADD CONSTRAINT closed CHECK (false)")
    with pytest.raises(BackstayError, match="RUNTIME_UNAVAILABLE: The audit log cannot be written"):
        await storage.log.fetch(DONE, ADD_WORKER, True)
    assert (await count(storage, "workers"), await count(storage, "audit")) == (0, 0)

    await storage.tamper("ALTER TABLE audit DROP CONSTRAINT closed")
    assert len(await storage.log.fetch(DONE, ADD_WORKER, True)) == 1
    assert (await count(storage, "workers"), await count(storage, "audit")) == (1, 1)
    assert await storage.verify() == set()


async def test_a_head_outlasts_a_new_key_and_a_restore(storage, cluster, tmp_path):
    await storage.fill(3)
    await storage.verify()
    old, dump, url = storage.settings, tmp_path / "dump", cluster.new_database()
    keys = {
        "encryption_key": Secret(new_secret()),
        "previous_encryption_key": old.encryption_key,
    }
    await rotate_all(replace(old, **keys))
    postgres_program("pg_dump", "-Fc", "--file", dump, old.database_url.get_secret_value())
    plainly = ("--no-owner", "--no-privileges", "--no-comments")
    postgres_program("pg_restore", *plainly, "--dbname", url, dump)

    elsewhere = keys | {"previous_encryption_key": None, "database_url": Secret(url)}
    new = replace(old, **elsewhere)
    async with open_storage(new, "session_store") as opened:
        restored = Storage(new, *opened)
        await restored.fill(2)

        assert (await restored.verify(head=storage.head), restored.checked) == (set(), 5)
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await restored.database.fetch(f"DELETE FROM {AUDIT.name}")


@given(
    st.dictionaries(
        st.integers(-(2**15), 2**15 - 1),
        st.builds(Head, st.integers(-(2**63), 2**63 - 1), st.binary(max_size=16)),
    )
)
def test_a_head_reads_back_as_it_was_written(heads):
    assert parse_heads(format_heads(heads)) == heads


@pytest.mark.parametrize("text", ["0", "0:1:f", "0:1:ff,", "40000:1:ff", f"0:{2**63}:ff", "٣:1:"])
def test_anything_else_is_no_head(text):
    with pytest.raises(BackstayError, match="INVALID_INPUT"):
        parse_heads(text)
