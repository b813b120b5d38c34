import signal
from pathlib import Path

import grpc

from backstay.internal.store.v1.context_pb2_grpc import ContextStoreServiceStub
from tests.support.api import answer
from tests.support.scripted_model import says
from tests.support.waiting import eventually

PROJECT = Path(__file__).with_name("project")
SERVICE_TOKEN = "the-service-token-of-this-test-mesh"


class Chat:
    """A session, with the script and the run of each of its turns."""

    def __init__(self, api, model, operation="desk.chat"):
        self.session_id, self.scripts, self.runs = api.new_session(), [], []
        self._api, self._model, self._operation = api, model, operation

    def turn(self, text="", *replies, operation=None):
        """Gives the turn's first request."""
        script = self._model.script(*replies or [says("Ok.")])
        message, operation = f"{script.tag} {text}", operation or self._operation
        self.scripts.append(script)
        self.runs.append(run := self._api.start(message, operation, sessionId=self.session_id))
        assert run.result()["status"] == "completed", (run.result(), script.refusals)
        return script.requests[0]


def ask_store(mesh, method, request):
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(mesh.address("session-store"), options) as channel:
        call = getattr(ContextStoreServiceStub(channel), method)
        return call(request, metadata=[("authorization", f"Bearer {SERVICE_TOKEN}")], timeout=20)


def contexts_of(run, api=None, **query):
    return answer((api or run.api).get(f"{run.path}/contexts", params=query))["contexts"]


def rebuilt(run, context):
    return answer(run.api.get(f"{run.path}/contexts/{context['contextId']}/messages"))


def assert_rebuilds(run, context, request):
    messages = [each for each in request["messages"] if each["role"] != "system"]
    assert rebuilt(run, context) == {"messages": messages, "exact": True}


def parts(context, kind, among="sources"):
    return [each for each in context[among] if each["kind"] == kind]


def turns_left_out(context):
    return {each["reason"]: each["turns"] for each in parts(context, "history", "leftOut")}


def restart_agent_server(mesh):
    mesh.restart("agent-server", how=signal.SIGTERM)
    eventually(lambda: mesh.admin.get("/health/ready").is_success)
