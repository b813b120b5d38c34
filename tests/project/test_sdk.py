import subprocess
import sys

import pytest

import backstay
from backstay import Module


def test_decorators_return_the_function_itself():
    shop = Module("shop")

    def tool(): ...

    for decorate in (shop.query, shop.query(timeout_seconds=1), shop.command, shop.command()):
        assert decorate(tool) is tool


def test_importing_the_sdk_loads_nothing_heavy():
    script = (
        "import sys; from backstay import Approval, BackstayError, Module, ToolContext, ToolError\n"
        "print({'pydantic', 'grpc', 'httpx', 'backstay.shared'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_only_the_exported_names_exist():
    assert "Module" in dir(backstay)
    with pytest.raises(AttributeError):
        _ = backstay.Modul
