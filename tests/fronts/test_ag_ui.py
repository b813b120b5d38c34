"""npm's `@ag-ui/client` against us. It also checks the order of the events."""

import json
import subprocess
import threading
import uuid
from pathlib import Path

import pytest

from backstay.local.programs import node_bin
from tests.support.api import Run, answer
from tests.support.npm import node_environment, node_modules
from tests.support.scripted_model import HANG_UP, calls, fails, says
from tests.support.work_items import decide


class Page:
    def __init__(self, process):
        self._process = process

    def tell(self, **command):
        print(json.dumps(command), file=self._process.stdin, flush=True)

    def connect(self, api, operation="probe.chat", thread=None):
        self._api = api
        url, headers = f"{api.base_url}/ag-ui/{operation}", {"Authorization": f"Bearer {api.token}"}
        self.tell(connect={"url": url, "headers": headers, "threadId": thread or uuid.uuid4().hex})
        return self

    def run(self, on_text=lambda: None, **command):
        """Gives the last event. `said` is then what the page shows."""
        self.tell(**command)
        self.events = []
        while event := (report := json.loads(self._process.stdout.readline())).get("event"):
            self.events.append(event)
            if event["type"] == "TEXT_MESSAGE_CONTENT":
                on_text()
        self.error = report.get("error")
        self.said = [(e["role"], e["content"]) for e in report["messages"] if e.get("content")]
        assert not (self.events and self.error), self.error
        return self.events[-1] if self.events else None

    @property
    def backstay_run(self):
        return Run(self._api, self.events[0]["metadata"]["backstay"])


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    modules = node_modules("@ag-ui/client@1.0.5")
    environment = node_environment(tmp_path_factory.mktemp("home"), NODE_PATH=str(modules))
    command = [node_bin() / "node", Path(__file__).with_name("ag_ui_client.cjs")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        yield Page(process)
        process.kill()


def resume(finished, **fields):
    interrupts = finished["outcome"]["interrupts"]
    return [{"interruptId": each["id"], "status": "resolved", **fields} for each in interrupts]


def test_a_thread_is_a_session_of_its_owner_alone(site, page, user, model):
    echo = calls("Wait.", ("probe__echo", {"text": "private"}))
    script = model.script(echo, says("It ", "is."), says("Yes."), says("Who?"))
    finished = page.connect(user, thread="one").run(say=script.tag)
    assert finished["result"] == {"text": "It is."}
    assert page.said[1:] == [("assistant", "Wait."), ("tool", "OK"), ("assistant", "It is.")]
    assert "private" not in json.dumps(page.events)

    page.run(say="Sure?", context=[{"description": "Page", "value": "Orders"}])
    *_, earlier, note, _, _ = (each["content"] for each in script.requests[2]["messages"])
    assert (earlier, note[-12:]) == ("It is.", "Page: Orders")
    with site.admin.new_actor("member") as other:
        page.connect(other, thread="one").run(say=script.tag)
    assert len(script.requests[3]["messages"]) == 2


def test_text_that_is_taken_back_leaves_the_page(page, user, model):
    gate = threading.Event()
    script = model.script(says("Wrong", gate, HANG_UP), says("Right"))
    page.connect(user).run(gate.set, say=script.tag)

    assert page.said == [("user", script.tag), ("assistant", "Right")]


def test_an_approval_is_an_interrupt(page, reviewer, model, new_probe):
    probe = new_probe(held=False)
    script = model.script(calls("Wait.", ("probe__pay", probe.arguments)), says("Paid."))
    finished = page.connect(reviewer).run(say=script.tag)
    (interrupt,) = finished["outcome"]["interrupts"]
    assert (interrupt["metadata"]["arguments"]["key"], probe.notes()) == (probe.key, [])
    page.run(resume=resume(finished, payload={"approved": True}))

    assert page.said[1:] == [("assistant", "Wait."), ("tool", "OK"), ("assistant", "Paid.")]
    assert probe.notes() == ["started", "finished"]


def test_someone_elses_approval_is_waited_for(page, user, reviewer, model, new_probe):
    script = model.script(calls(("probe__refund", new_probe(held=False).arguments)), says("Done."))
    finished = page.connect(user).run(say=script.tag)
    page.run(resume=resume(finished, payload={"approved": True}))
    assert "403" in page.error
    still = page.run(resume=resume(finished))
    answer(decide(reviewer, still["outcome"]["interrupts"][0]["metadata"], "approved"))

    assert page.run(resume=resume(still))["result"] == {"text": "Done."}


def test_a_workflows_question_is_answered_or_abandoned(page, user):
    finished = page.connect(user, "desk.ask").run(say="Go")
    assert finished["outcome"]["interrupts"][0]["message"] == "Which colour?"
    page.run(resume=resume(finished, payload={"outcome": "answered", "value": {"text": "blue"}}))
    assert page.said[-1] == ("assistant", "You said blue")

    abandoned = page.run(resume=resume(page.run(say="Again"), status="cancelled"))
    assert abandoned["outcome"] == {"type": "cancelled"}


def test_a_failure_is_told_and_an_abort_cancels(page, user, model):
    script = model.script(fails(400), says("Once", threading.Event()))
    assert page.connect(user).run(say=script.tag)["code"] == "PROVIDER_REJECTED"
    page.run(lambda: page.tell(abort=True), say=script.tag)

    assert page.backstay_run.result()["status"] == "cancelled"
