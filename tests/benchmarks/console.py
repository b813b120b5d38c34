"""How soon the console shows a long run and a long list of runs, and its longest freeze."""

import argparse
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from tests.console.browsing import SHOP, signed_in
from tests.console.large import elements, long_run, many_runs
from tests.support.browser import chromium
from tests.support.mesh import Mesh
from tests.support.scripted_model import ScriptedModel

# A browser reports only tasks of 50 ms or more.
_NOTE_TASKS = """
window.tasks = [];
new PerformanceObserver((list) => tasks.push(...list.getEntries().map((task) => task.duration)))
    .observe({type: "longtask"});
"""


@contextmanager
def measured(page, what):
    began = time.perf_counter()
    yield
    took = 1000 * (time.perf_counter() - began)
    longest = max(page.evaluate("tasks.splice(0)"), default=0)
    freeze = f"{longest:.0f} ms" if longest else "under 50 ms"
    print(f"{what}: {took:,.0f} ms, longest task {freeze}, {elements(page):,} elements")


def page_through(page, path, what):
    with measured(page, f"{what}, opened"):
        page.goto(path)
        page.get_by_text("Page 1").wait_for()
    with measured(page, f"{what}, next page"), page.expect_response("**/*cursor=*"):
        page.get_by_role("button", name="Next").click()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=100_000)
    size, gate = parser.parse_args(), threading.Event()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ScriptedModel() as model,
        Mesh(Path(scratch), SHOP, MODEL_URL=model.url) as mesh,
    ):
        many_runs(mesh, mesh.admin, model, size.runs)
        run = long_run(mesh.admin, model, size.events, gate)
        with chromium() as browser, signed_in(browser, mesh.admin) as page:
            page.add_init_script(_NOTE_TASKS)
            with measured(page, f"chat, reloaded after {size.events:,} events"):
                page.goto(f"chat/{run.session_id}")
                page.get_by_text("That is all.").wait_for()
            gate.set()
            page_through(page, f"runs/{run.id}", "its trajectory")
            page_through(page, "runs", f"{size.runs:,} runs")
            with measured(page, "a filter that none of them matches"):
                page.get_by_label("Status").select_option("failed")
                page.get_by_text("No run matches").wait_for()


if __name__ == "__main__":
    main()
