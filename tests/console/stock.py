"""Data for the pages to show, made through the public API. Much of it looks like markup."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from backstay import AsyncClient
from backstay.evaluation import Case, evaluate
from tests.support.api import answer
from tests.support.scripted_model import says
from tests.teams.support import line

PROJECT = Path(__file__).with_name("stocked")
MARKUP = '<img src="/x" onerror="alert(1)"> **bold**'


def remember(api, text):
    body = {"kind": "user-preference", "text": text}
    return answer(api.post("/api/agent/memories", json=body), 201)["memoryId"]


def ask(api, model, operation, **options):
    run = api.start(model.script(says("Yes.", **options)).tag, operation)
    assert run.result()["status"] == "completed"


def lead_a_team(api):
    work = [
        line("write_note", name="order", text="A-1001 left on Monday."),
        line("send_message", to="lead", text=MARKUP),
        line("complete_task", result="It arrives on Friday."),
    ]
    task = line("assign_task", member="clerk", title="Find it", instructions="\n".join(work))
    waits = [line("wait_for_tasks")] * 2  # The message ends the first.
    run = api.start("\n".join([task, *waits]), "desk.lead")
    assert run.result()["status"] == "completed"
    return run


def evaluated(mesh, api, model, operation, *answers, store=True):
    """Each case expects `Yes`."""
    cases = [
        Case(f"case-{number}", model.script(says(text)).tag, expected="Yes")
        for number, text in enumerate(answers, 1)
    ]

    async def run():
        async with AsyncClient(mesh.address("agent-server"), api.token) as client:
            return await evaluate(client, cases, operation, ["contains"], store=store)

    with ThreadPoolExecutor() as elsewhere:  # Playwright's loop holds this thread.
        return elsewhere.submit(asyncio.run, run()).result()
