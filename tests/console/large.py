"""A run of many events, and a list of many runs."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.scripted_model import calls, says

_CALLS_A_ROUND = 50

_COPIES = """
INSERT INTO session_store.runs
SELECT copy.* FROM session_store.runs AS run, generate_series(1, $2::int) AS number,
    jsonb_populate_record(run, jsonb_build_object(
        'id', '7' || substr(run.id::text, 2, 23) || lpad(number::text, 12, '0'),
        'idempotency_digest', sha256((run.id::text || number)::bytea)
    )) AS copy
WHERE run.id = $1
"""


def long_run(api, model, events, gate):
    """It stays open until `gate` is set. A tool call is two events."""
    round_of_calls = [("shop__order_status", {"order_id": "A-1"})] * _CALLS_A_ROUND
    rounds = [
        calls("One more round.", *round_of_calls) for _ in range(events // 2 // _CALLS_A_ROUND)
    ]
    run = api.start(model.script(*rounds, says("That is all.", gate)).tag, "shop.stocktake")
    with run.stream() as stream:
        count = next(n for n, event in enumerate(stream, 1) if event.get("text") == "That is all.")
    assert count >= events
    return run


def many_runs(mesh, api, model, count):
    run = api.start(model.script(says("Hello.")).tag, "shop.chat")
    run.events()
    with ThreadPoolExecutor() as pool:  # Playwright's loop may hold this thread.
        pool.submit(mesh.sql, _COPIES, run.id, count - 1).result()


def elements(page):
    return page.locator("*").count()
