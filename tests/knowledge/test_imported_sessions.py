import pytest

from backstay.client import Client
from backstay.errors import BackstayError
from tests.support.api import answer, refusal

PATH = "/api/agent/imported-sessions"


def client_of(mesh, api):
    return Client(mesh.address("agent-server"), api.token)


def test_pages_run_through_every_provider(mesh, reader):
    with client_of(mesh, reader) as client:
        lists = [list(client.list_imported_sessions(page_size=size)) for size in (1, 2, 100)]
        chat = client.get_imported_session(lists[0][1].session_id)

    assert lists[0] == lists[1] == lists[2]
    titles = [f"letter of {reader.actor_id}", *(f"Ticket {number}" for number in range(5))]
    assert [(each.title, each.read_only) for each in lists[0]] == [(t, True) for t in titles]
    assert chat.session == lists[0][1]
    said = [(each.role, each.text) for each in chat.messages]
    assert said == [("user", "Where is it?"), ("assistant", "Sent.")]
    assert refusal(reader.submit("Go on.", sessionId=chat.session.session_id)) == (404, "NOT_FOUND")


def test_ids_and_cursors_work_only_for_their_actor_and_while_permitted(mesh, reader, shelf):
    page = answer(reader.get(PATH, params={"limit": 2}))
    one, following = f"{PATH}/{page['sessions'][0]['sessionId']}", {"cursor": page["nextCursor"]}
    answer(reader.get(one))

    assert refusal(shelf.api.get(one)) == (404, "NOT_FOUND")
    assert refusal(shelf.api.get(PATH, params=following)) == (400, "INVALID_INPUT")
    assert refusal(reader.get(f"{PATH}/{page['nextCursor']}")) == (404, "NOT_FOUND")
    assert refusal(reader.get(f"{PATH}/退")) == (404, "NOT_FOUND")
    audit = answer(shelf.api.get("/api/admin/audit", params={"target": "shelf.letters"}))
    actions = [each["action"] for each in audit["records"]]
    assert actions == ["imported-session.read", "imported-session.list"]

    mesh.admin.set_roles(reader, "talker")

    assert refusal(reader.get(one)) == (403, "FORBIDDEN")
    assert refusal(reader.get(PATH, params=following)) == (403, "FORBIDDEN")
    assert answer(reader.get(PATH)) == {"sessions": []}


def read_all(client):
    for session in list(client.list_imported_sessions(page_size=2)):
        client.get_imported_session(session.session_id)


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("raises", r"shelf.tickets raised ConnectionError\.$"),
        ("hangs", "took over 2 seconds"),
        ("circles", "a cursor that it had given before"),
        ("overfills", "more sessions than the limit"),
        ("ascends", "last updated first"),
        ("repeats", "a session twice"),
        ("naive", "with a time zone"),
        ("role", "a role other than"),
        ("long", "at most 16,000 characters"),
        ("many", "over 64 messages"),
        ("withdraws", "NOT_FOUND"),
    ],
)
def test_a_providers_fault_is_an_error(mesh, tenant, fault, told):
    with (
        mesh.admin.new_actor("member", tenant=f"{tenant}.{fault}") as api,
        client_of(mesh, api) as client,
        pytest.raises(BackstayError, match=told),
    ):
        read_all(client)
