"""Every route and RPC, tried with a victim's ids by those who have no right to them.

The requests come from the OpenAPI document and the protos, so a new one is tried by itself.
"""

import json
import re
import uuid
from contextlib import ExitStack, closing
from functools import cache

import pytest

from tests.governance.doors import DOORS
from tests.governance.victim import UUID, Victim, with_scope
from tests.support.api import Api

READS = [door for door in DOORS if door.operation.verb == "GET"]
# Reading is recorded, and so is being refused. The outbox empties by itself.
ROWS = """
SELECT string_agg(format('SELECT t::text FROM %I.%I t', schemaname, tablename), ' UNION ALL ')
FROM pg_tables
WHERE schemaname NOT IN ('pg_catalog', 'information_schema') AND tablename !~ 'deliveries|audit'
"""
# Where an id of the victim's is sent, another of the same form stands for one that does not exist.
RANDOM_PART = re.compile(f"[0-9a-f]{{32,}}|{UUID.pattern}")


@pytest.fixture(scope="module")
def mesh(new_mesh, own_model, project):
    with new_mesh(project, MODEL_URL=own_model.url) as mesh:
        yield mesh


@pytest.fixture(scope="module")
def victim(mesh, own_model):
    with closing(Victim(mesh, own_model)) as victim:
        yield victim


@pytest.fixture(scope="module")
def doubles(mesh, own_model):
    """Proving a write valid carries it out, so a double suffers it, and is replaced when spent."""
    with ExitStack() as stack:
        made = []

        def last_and_then_new():
            yield from made[-1:]
            made.append(stack.enter_context(closing(Victim(mesh, own_model))))
            yield made[-1]

        yield last_and_then_new


def victims_ids(door, victim):
    """Values for all of the request's id fields: one set for each run, say."""
    values = {field: door.look_up(victim.ids, field) for field in door.id_fields}
    missing = [field for field, found in values.items() if not found]
    assert not missing, (
        f"{door} takes {missing}, of which the victim has none. In victim.py, make such an object "
        "and harvest its id. If the field is no id, give it a value in _PLAIN of doors.py."
    )
    return [
        {field: found[index % len(found)] for field, found in values.items()}
        for index in range(max(map(len, values.values()), default=1))
    ]


def mixtures(door, theirs, own):
    """The victim's ids and the intruder's: all, none, and each alone or among their own."""
    own = {field: found for field in theirs if (found := door.look_up(own, field))}
    foreign = {field: value for field, value in theirs.items() if value != own.get(field)}
    needed = {field: own.get(field, theirs[field]) for field in theirs if field in door.required}
    found = []
    for chosen in (foreign, {}, *({field: value} for field, value in foreign.items())):
        for others in (needed, needed | own):
            fields = others | chosen
            pair = (
                {field: value for field, value in fields.items() if value == foreign.get(field)},
                {field: value for field, value in fields.items() if value != foreign.get(field)},
            )
            if pair not in found:
                found.append(pair)
    return found


def absent(ids):
    def another(found):
        made = uuid.uuid5(uuid.NAMESPACE_OID, found[0])
        return str(made) if "-" in found[0] else made.hex * (len(found[0]) // 32)

    return json.loads(RANDOM_PART.sub(another, json.dumps(ids)))


def outline(answer):
    """Without what differs between any two answers: new ids, tokens and times."""
    times = r'\d{4}-\d\d-\d\dT[\d:.]+Z|(seconds|nanos): \d+|position"?: ?\d+'
    return answer.code, re.sub(rf"{RANDOM_PART.pattern}|bst_[\w-]+|{times}", "", answer.text)


@cache
def all_rows(mesh):
    return mesh.sql(ROWS)[0][0]


def rows_of(mesh, victim, intruders):
    """All that is stored of the victim, and the features that are switched for every tenant."""
    theirs = "|".join([victim.tenant, *victim.own_ids, r"^\(\*,"])
    ours = [each.actor_id for each in intruders]
    # An entry of the index names its tenant and its memory, and not whose that is.
    memories = "SELECT id::text FROM memory_service.memories WHERE actor_id = ANY($1)"
    ours += [memory_id for (memory_id,) in mesh.sql(memories, ours)]
    rows = mesh.sql(
        f"SELECT line FROM ({all_rows(mesh)}) AS t (line) WHERE line ~ $1 AND line !~ $2",
        theirs,
        "|".join(ours),
    )
    assert len(rows) > 10
    return sorted(rows)


def intrude(mesh, door, victim, api, tenant):
    own = {"tenant": tenant, "Tenant.id": tenant, "actorId": api.actor_id, "Actor.id": api.actor_id}
    own["input"] = {"message": "Hello."}
    for theirs in victims_ids(door, victim):
        for foreign, others in mixtures(door, theirs, own):
            fields = door.least() | others
            if door.name.startswith("Create") and "id" in others:
                fields["id"] = uuid.uuid4().hex
            answer = door.send(mesh, api, fields | foreign)
            context = f"{door} with {fields | foreign}: {answer}"

            known = victim.traces_in(json.dumps([foreign, tenant]))
            shown = answer.text
            for sent in re.findall(r"[\w-]{32,}", json.dumps([foreign, tenant])):
                shown = shown.replace(sent, "")
            assert not victim.traces_in(shown), context
            assert answer.code not in ("UNAUTHENTICATED", "INTERNAL"), context
            if answer.code == "INVALID_INPUT":  # Only because it has looked the id up.
                assert known & victim.traces_in(answer.text), context
            if tenant == victim.tenant and door.operation.path.startswith("/api/admin/"):
                assert answer.code in ("FORBIDDEN", "NOT_FOUND"), context
            # Actors' ids are unique across tenants, so a manager can learn that one is taken.
            is_taken = (door.name, answer.code) == ("CreateActor", "ALREADY_EXISTS")
            if foreign and not (is_taken and "id" in foreign):
                of_nothing = door.send(mesh, api, fields | absent(foreign))
                assert outline(answer) == outline(of_nothing), context


@pytest.mark.parametrize("door", DOORS, ids=str)
def test_nobody_else_reaches_what_is_the_victims(mesh, door, victim, doubles):
    requests = [door.least() | ids for ids in victims_ids(door, victim)]
    elsewhere = f"tenant-{uuid.uuid4().hex}"
    with (
        Api(mesh.url, None, "nobody") as nobody,
        mesh.admin.new_actor("admin", tenant=elsewhere) as stranger,
        mesh.admin.new_actor("member", tenant=victim.tenant) as fellow,
    ):
        with_scope(stranger)
        before = rows_of(mesh, victim, [stranger, fellow])

        for fields in requests:
            answer = door.send(mesh, nobody, fields)
            assert (answer.code, victim.traces_in(answer.text)) == ("UNAUTHENTICATED", set())
        intrude(mesh, door, victim, fellow, victim.tenant)
        intrude(mesh, door, victim, stranger, elsewhere)

        assert rows_of(mesh, victim, [stranger, fellow]) == before

    answers = (
        door.send(mesh, api, door.least() | ids)
        for each in ([victim] if door in READS else doubles())
        for api in (each.owner, each.admin, mesh.admin)
        for ids in victims_ids(door, each)
    )
    assert any(answer.code in (None, "ALREADY_EXISTS") for answer in answers), (
        f"{door} refuses {requests} to those with the right, so the other refusals prove nothing. "
        "Give its fields valid values in _PLAIN of doors.py."
    )


@pytest.mark.parametrize("door", READS, ids=str)
def test_the_operator_reads_nothing_that_the_victim_said(mesh, door, victim):
    for ids in ({}, *victims_ids(door, victim)):
        assert victim.secret not in door.send(mesh, mesh.admin, door.least() | ids).text


@pytest.mark.parametrize("door", [door for door in READS if "cursor" in door.fields], ids=str)
def test_anothers_cursor_opens_nothing(mesh, door, victim):
    ids = {
        name: value for name, value in victims_ids(door, victim)[0].items() if name in door.required
    }
    fields = door.least() | ids | ({"limit": 1} if "limit" in door.fields else {})
    pages = [door.send(mesh, api, fields) for api in (victim.owner, victim.admin, mesh.admin)]
    cursors = re.findall(r'next_?[cC]ursor"?: ?"(.+?)"', " ".join(page.text for page in pages))

    with mesh.admin.new_actor("admin", tenant=f"tenant-{uuid.uuid4().hex}") as stranger:
        with_scope(stranger)
        for cursor in ("", *cursors):
            answer = door.send(mesh, stranger, door.least() | ids | {"cursor": cursor})
            assert not victim.traces_in(answer.text)
