import re
from pathlib import Path

import pytest

from backstay import ToolContext, ToolError
from backstay.shared.project import compose
from backstay.starter import write_starter

CONTEXT = ToolContext("actor", "tenant", "run", "session", "call")


def test_the_starter_works_with_no_variables(tmp_path):
    directory = tmp_path / "new" / "shop"
    written = write_starter(directory)
    assert sorted(written) == sorted(file for file in directory.rglob("*") if file.is_file())
    assert {".backstay/", ".env"} <= set((directory / ".gitignore").read_text().split())

    project = compose(directory, {})
    assert project.release.operations["shop.chat"].tools == (
        "shop.order_status",
        "shop.refund_order",
    )
    assert project.release.routes == {"agent.fast": ("main",)}
    handler = project.handlers["shop.order_status"]
    assert handler.bind(b'{"order_id": "A-1001"}', CONTEXT)()["status"] == "shipped"
    with pytest.raises(ToolError, match="no order B-1"):
        handler.bind(b'{"order_id": "B-1"}', CONTEXT)()


def test_nothing_is_written_if_any_file_exists(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    with pytest.raises(FileExistsError, match=r"\.gitignore"):
        write_starter(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_the_examples_in_the_manual_compose(project):
    manual = (Path(__file__).parents[2] / "docs" / "projects.md").read_text(encoding="utf-8")
    for code, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", manual, re.DOTALL):
        project.write(name, code)
    operations = project.release({"HOSTED_API_KEY": "key"}).agent_operations
    assert list(operations) == ["desk.ask", "shop.chat", "triage.classify"]
