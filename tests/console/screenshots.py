"""`python -m tests.console.screenshots` retakes docs/console.png.

With a folder, it puts the main pages there instead: light, dark, and at a phone's width.
"""

import sys
import tempfile
from pathlib import Path

from tests.console.browsing import PHONE, ROOT, SHOP, signed_in
from tests.support.browser import chromium
from tests.support.mesh import Mesh
from tests.support.scripted_model import ScriptedModel, calls, says

DESK = {"width": 1280, "height": 840}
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
    """The pages to show, by name."""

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


def main(folder=None):
    with (
        tempfile.TemporaryDirectory() as scratch,
        _InOrder() as model,
        Mesh(Path(scratch), SHOP, MODEL_URL=model.url) as mesh,
        chromium() as browser,
    ):
        api, run = mesh.admin, furnish(mesh.admin, model)
        looks = {"light": {"viewport": DESK}}
        pages = {"chat": f"chat/{run.session_id}"}
        if folder:
            claim = api.start("A-1003", "shop.claim")
            claim.wait_for("question.asked")
            looks["dark"] = {"viewport": DESK, "color_scheme": "dark"}
            looks["phone"] = {"viewport": PHONE}
            pages |= {"new": "chat", "inbox": "inbox", "runs": "runs", "run": f"runs/{run.id}"}
            pages |= {"context": f"runs/{run.id}?view=context", "workflows": "workflows"}
            pages |= {"graph": f"workflows/{claim.id}", "sign-in": None}
        for look, options in looks.items():
            with signed_in(browser, api, **options) as page:
                for name, path in pages.items():
                    if path is None:
                        page.evaluate("localStorage.clear()")
                    page.goto(path or "./")
                    if name in _LIVE:
                        page.get_by_role("button", name=_LIVE[name], exact=True).wait_for()
                    else:
                        page.wait_for_load_state("networkidle")
                    file = (
                        Path(folder, f"{name}-{look}.png") if folder else ROOT / "docs/console.png"
                    )
                    page.screenshot(path=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
