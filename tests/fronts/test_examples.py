"""The manual's examples, with this project's operation and address."""

import ast
import inspect
import re
from pathlib import Path

import pytest

from tests.support.scripted_model import says

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("code", examples("protocols.md", "python"), ids=["openai", "a2a"])
async def test_a_client_gets_its_answer(site, user, model, capsys, monkeypatch, code):
    monkeypatch.setenv("no_proxy", "*")
    code = re.sub(r"http://[\d.:]+", site.url, code).replace("shop.chat", "desk.talk")
    code = code.replace("A-1001", model.script(says("On its way.")).tag)
    compiled = compile(code, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(running := eval(compiled, {"token": user.token})):
        await running

    assert "On its way." in capsys.readouterr().out
