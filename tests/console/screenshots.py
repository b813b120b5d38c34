"""`python -m tests.console.screenshots` retakes docs/console.png.

With a folder, it puts every page there instead: light, dark, and at a phone's width.
"""

import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from backstay import Client
from backstay.local.models import folder_of
from tests.console.browsing import PHONE, ROOT, SHOP, signed_in
from tests.console.stock import PROJECT, evaluated, lead_a_team, remember
from tests.documents.scans import columns, saved
from tests.speech.support import TINY
from tests.support.api import answer
from tests.support.browser import chromium
from tests.support.mesh import Mesh
from tests.support.scripted_model import ScriptedModel, calls, says

DESK = {"width": 1280, "height": 840}
_LOOKS = {
    "light": {"viewport": DESK},
    "dark": {"viewport": DESK, "color_scheme": "dark"},
    "phone": {"viewport": PHONE},
}
# These hold a stream open, so a button tells when they are ready.
_LIVE = {"chat": "Approve", "graph": "Answer"}
_ANSWER = """Order **A-1003** was delivered, and is within the 30 days for a return [returns].

| Item | Status | Paid |
|---|---|--:|
| Bookshelf | Delivered | $42.50 |"""


class _InOrder(ScriptedModel):
    """It needs no tag in a message, which the picture would show."""

    def script_for(self, request):
        return self.only


def furnish(api, model):
    """Makes three chats, and gives the first run of the one to show."""

    def chat(message, *replies, until="run.completed", **fields):
        model.only = model.script(*replies)
        run = api.start(message, "shop.chat", **fields)
        run.wait_for(until)
        return run

    chat("Where is order A-1001?", says("It arrives on Friday."))
    chat("Do you deliver on Saturdays?", says("Yes, until noon."))
    order = {"order_id": "A-1003"}
    looking = calls(("shop__order_status", order), ("shop__return_policy", {}))
    first = chat("My bookshelf came scratched. Can I return it?", looking, says(_ANSWER))
    refund = calls(("shop__refund_order", order | {"amount": 42.5}))
    chat("Please refund it.", refund, until="approval.required", sessionId=first.session_id)
    return first


def shop_pages(api, model):
    run, claim = furnish(api, model), api.start("A-1003", "shop.claim")
    claim.wait_for("question.asked")
    model.only = model.script(calls(("shop__book_courier", {})))
    api.start("Have it fetched.", "shop.chat").wait_for("tool.outcome-unknown")
    return {
        **{name: name for name in ("inbox", "runs", "workflows")},
        "new": "chat",
        "chat": f"chat/{run.session_id}",
        "run": f"runs/{run.id}",
        "context": f"runs/{run.id}?view=context",
        "graph": f"workflows/{claim.id}",
        "sign-in": None,
    }


def stocked_pages(mesh, model):
    api = mesh.admin
    remember(api, "I drink green tea.")
    answer(api.post("/api/admin/limits", json={"measure": "runs", "period": "day", "amount": "50"}))
    reports = [
        evaluated(mesh, api, model, operation, "Yes", "Yes", last).artifact_id
        for operation, last in (("desk.ask", "Yes"), ("desk.guess", "No"))
    ]
    with Client.local(mesh.data_dir) as client:
        text = client.upload_artifact(b"Shoes go back within 30 days.", file_name="returns.txt")
        client.add_document("desk.manuals", "returns.txt", artifact_id=text.artifact_id)
        scan = client.upload_artifact(saved("PDF", columns().scan()))
        wanted = {"source": scan.reference, "results": ["markdown", "boxes", "previews"]}
        read = client.document_service.start("document.parse.layout", wanted)
        read.result()
    plain = (
        "memory knowledge documents dictation teams usage evaluations engines health audit access"
    )
    return {
        **{name: name for name in plain.split()},
        "base": "knowledge/desk.manuals",
        "document": f"documents/{read.run_id}",
        "team": f"teams/{lead_a_team(api).id}",
        "comparison": f"evaluations/{','.join(reports)}",
        "actor": "access/admin",
        "roles": "access?view=roles",
    }


def take(page, name, path, file):
    if path is None:
        page.evaluate("localStorage.clear()")
    page.goto(path or "./")
    if name in _LIVE:
        page.get_by_role("button", name=_LIVE[name], exact=True).wait_for()
    else:
        page.wait_for_load_state("networkidle")
    page.screenshot(path=file)


def take_all(api, pages, folder):
    with chromium() as browser:
        for look, options in _LOOKS.items():
            with signed_in(browser, api, **options) as page:
                for name, path in pages.items():
                    take(page, name, path, Path(folder, f"{name}-{look}.png"))


@contextmanager
def served(project, model, **variables):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Mesh(Path(scratch), project, MODEL_URL=model.url, **variables) as mesh,
    ):
        yield mesh


def main(folder=None):
    with _InOrder() as model, served(SHOP, model) as mesh:
        if not folder:
            path = f"chat/{furnish(mesh.admin, model).session_id}"
            with chromium() as browser, signed_in(browser, mesh.admin, viewport=DESK) as page:
                return take(page, "chat", path, ROOT / "docs/console.png")
        take_all(mesh.admin, shop_pages(mesh.admin, model), folder)
    folder_of(TINY)
    with (
        ScriptedModel() as model,
        served(PROJECT, model, BACKSTAY_RUNTIMES="documents,speech") as mesh,
    ):
        return take_all(mesh.admin, stocked_pages(mesh, model), folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
