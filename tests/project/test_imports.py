import sys

import pytest

from backstay import ToolContext
from tests.project.conftest import HEADER, Folder

CONTEXT = ToolContext("actor", "tenant", "run", "session", "call")


@pytest.mark.parametrize("on_path", [False, True])
def test_files_import_each_other_and_run_once(project, monkeypatch, on_path):
    if on_path:
        monkeypatch.syspath_prepend(project.path)
    project.write("company/__init__.py", "").write("company/log.py", "RAN = []")
    project.write("modules/_names.py", "from company.log import RAN; RAN.append('names')")
    project.write("modules/lib/late.py", "VALUE = 'late'")
    project.write(
        "modules/desk.py",
        """
        from backstay import Module
        from modules.shop import ran, shop
        from . import _names
        Module("desk").operation("chat", route="fast", tools=[ran])
        """,
    )
    project.shop("""
        from ._names import RAN
        RAN.append("shop")

        @shop.query
        def ran():
            from .lib.late import VALUE
            return [*RAN, VALUE]
    """)
    for _ in range(2):
        composed = project.compose()
        assert composed.release.operations["desk.chat"].tools == ("shop.ran",)
        assert composed.handlers["shop.ran"].bind(b"{}", CONTEXT)() == ["names", "shop", "late"]


@pytest.mark.parametrize("name", ["email", "gateway", "colorsys", "pydantic"])
def test_a_file_shadows_no_package(project, name):
    project.write(f"{name}.py", "raise SystemExit")
    project.write(f"modules/{name}.py", f"import {name}\n{HEADER}shop.operation('a', route='fast')")
    assert list(project.release().agent_operations) == ["shop.a"]
    assert not sys.modules[name].__file__.startswith(str(project.path))


def test_only_visible_python_and_yaml_files_are_scanned(project):
    for name in ("_draft.py", ".#shop.py", "_draft.yaml", "notes.txt", "shop.py~", "old/shop.py"):
        project.write(f"modules/{name}", "[ not valid")
    project.write("modules/empty.yaml", "# module: later").write("modules/helper.py", "x = 1")
    project.write("modules/my-shop.py", f"{HEADER}shop.operation('a', route='fast')")
    assert list(project.release().agent_operations) == ["shop.a"]


def test_each_composition_sees_its_own_files_and_writes_none(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    first, second = Folder(tmp_path / "a"), Folder(tmp_path / "b")
    for folder, name in ((first, "one"), (first, "two"), (second, "six")):
        folder.write("names.py", f"NAME = {name!r}")
        folder.shop("from names import NAME; shop.operation(NAME, route='fast')")
        before = sorted(tmp_path.rglob("*"))
        assert list(folder.release().agent_operations) == [f"shop.{name}"]
        assert sorted(tmp_path.rglob("*")) == before
    assert str(first.path) not in sys.path


def test_a_module_from_an_installed_package_counts_when_imported_by_name(
    project, tmp_path, monkeypatch
):
    (tmp_path / "installed_shop.py").write_text(
        f"{HEADER}shop.operation('a', route='fast'); Module('other').operation('a', route='fast')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    project.write("modules/shop.py", "from installed_shop import shop")
    assert [list(project.release().agent_operations) for _ in range(2)] == [["shop.a"], ["shop.a"]]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def broken(:", "SyntaxError: "),
        ("  x = 1\ny = 2", "IndentationError: "),
        ("import no_such_package", "There is no Python module `no_such_package`. Check the name"),
        ("import _helper", "write `from . import _helper`"),
        ("from .helpr import x", "There is no Python module `modules.helpr`"),
        ("from backstay import Modul", "Importing raised ImportError: cannot import name 'Modul'"),
        ("import json; json.loads('')", "Importing raised JSONDecodeError: Expecting value"),
        ("raise SystemExit", "Importing raised SystemExit. "),
        ("shop.operation('a', route='fast', tool=[])", "no field `tool`. Did you mean `tools`?"),
        ("Approval(role=['a'])", "Did you mean `roles`?"),
        ("shop.operation()", "missing 1 required positional argument: 'name'"),
        ("shop.query('name')", "takes a function, and its options by keyword"),
    ],
)
def test_a_file_that_fails(project, code, expected):
    problem = project.write("modules/_helper.py", "").shop(code).problem()
    assert problem.startswith("modules/shop.py:2: ")
    assert expected in problem


@pytest.mark.parametrize("code", ["\n\n1 / 0", "\n\ndef broken(:"])
def test_a_failure_is_reported_once_where_it_happens(project, code):
    project.write("modules/shop.py", (HEADER[:-1] + code).encode())
    project.write("modules/desk.py", "from . import shop")
    project.write(
        "modules/ask.yaml", "module: ask\noperations: {a: {route: fast, tools: [shop.x]}}"
    )
    assert project.problem().startswith("modules/shop.py:3: ")


def test_python_as_editors_save_it(project):
    source = f"{HEADER}shop.operation('a', route='fast', instructions='''é\n''')"
    project.write("modules/shop.py", source.replace("\n", "\r\n").encode("utf-8-sig"))
    assert project.release().operations["shop.a"].instructions == "é\n"
    for encoding in ("utf-16", "cp1252"):
        assert "as UTF-8" in project.write("modules/shop.py", source.encode(encoding)).problem()


def test_a_file_that_python_would_pass_over(project):
    project.shop("").write("modules/shop/__init__.py", "").write("modules/shop.v2.py", "")
    capitals, hidden, dotted = project.write("modules/DESK.PY", "").problems()
    assert capitals.startswith("modules/DESK.PY:1: Python cannot import a file that ends in .PY")
    assert hidden.startswith("modules/shop.py:1: The package shop/ beside this file hides it")
    assert dotted.startswith("modules/shop.v2.py:1: Python cannot import")


@pytest.mark.parametrize(
    ("kind", "field"),
    [("command", "timeout_seconds"), ("query", "idempotent"), ("query", "approval")],
)
def test_a_field_of_the_other_kind_of_tool_is_refused(project, kind, field):
    code = f"@shop.{kind}({field}=1)\ndef act() -> None: ..."

    assert f"There is no field `{field}`" in project.shop(code).problem()
