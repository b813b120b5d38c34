"""Every fenced block of the manual is run by a test, or has a reason here."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from tests.manual.pages import BLOCKS, ROOT, Block, block

# By the test that reads them from their page: the page, and some words of each block.
ELSEWHERE = {
    "client_agents/test_sessions.py": ("client-agents.md", "new PageAgent"),
    "fronts/test_examples.py": ("protocols.md", "import OpenAI", "a2a.client"),
    "graphs/test_language.py": ("workflows.md", "module: claims", "module: desk", "module: digest"),
    "graphs/test_patterns.py": ("patterns.md", "module: team"),
    "plant/test_manual.py": (
        *("plant.md", "actors create", "Raise the heater"),
        *("approvals show", '{"change"', "Roll back"),
    ),
    "project/test_egress.py": ("routes.md", "allowed_hosts"),
    "project/test_starter.py": (
        *("projects.md", "# backstay.yaml", "# modules/shop.py"),
        *("# modules/triage.py", "# modules/desk.yaml"),
    ),
    "web/test_client.py": ("typescript.md", "new Client", "client.pages"),
    "workflows/conftest.py": ("workflow-runs.md", "evidence.py", "inquiry.yaml"),
}
NOT_RUN = {
    "It is a drawing.": [
        ("architecture.md", "REST/SSE"),
        ("monitoring.md", "commit admit"),
        ("projects.md", "modules/*.py"),
        ("skills.md", "any other files"),
    ],
    "It shows a terminal's session, which tests/cli/test_terminal.py holds on a real one.": [
        ("terminal.md", "backstay chat")
    ],
    "It needs a container engine or a cluster.": [
        ("deploy.md", "docker build"),
        ("deploy.md", "docker compose up"),
        ("deploy.md", "kubectl create"),
    ],
    "It installs into the reader's own environment.": [
        ("README.md", "make test"),
        ("deploy.md", "sha256sum"),
        ("documents.md", "pip install"),
        ("plant.md", "make plant"),
        ("runtimes.md", "pip install"),
        ("speech.md", "pip install"),
        ("temporal.md", "pip install"),
        ("typescript.md", "make web-client"),
    ],
    "It starts the project that tests/plant serves on ports of its own.": [
        ("plant.md", "backstay serve")
    ],
    "It downloads a model that no test uses.": [
        ("search.md", "/models/granite"),
        ("search.md", "/models/rerank"),
    ],
    "It needs Ragas, which Backstay does not depend on.": [("evaluation.md", "import Score")],
    "It writes a release's fixtures into this repository.": [("operations.md", "tests.stored")],
    "It is PgBouncer's, and tests/operations/pgbouncer.py has the same.": [
        ("operations.md", "[pgbouncer]")
    ],
}
# These measure for minutes, and their figures are checked by running them.
MEASURES = re.compile(r"make bench|python -m tests\.(benchmarks|faults)")


def taken_by_tests_here():
    for file in Path(__file__).parent.glob("test_*.py"):
        for test in vars(import_module(f"tests.manual.{file.stem}")).values():
            for mark in getattr(test, "pytestmark", ()):
                for case in mark.args[1] if mark.name == "parametrize" else ():
                    yield from case if isinstance(case, list | tuple) else [case]


def test_each_block_is_either_run_or_excused():
    run = {each for each in taken_by_tests_here() if isinstance(each, Block)}
    run |= {block(page, each) for page, *words in ELSEWHERE.values() for each in words}
    excused = {block(*each) for places in NOT_RUN.values() for each in places}
    measuring = {each for each in BLOCKS if MEASURES.search(each.text)}

    assert sorted(map(str, set(BLOCKS) - run - excused - measuring)) == []
    assert sorted(map(str, run & excused)) == []


@pytest.mark.parametrize("file", ELSEWHERE)
def test_a_test_that_is_relied_on_reads_its_page(file):
    assert ELSEWHERE[file][0] in (ROOT / "tests" / file).read_text()
