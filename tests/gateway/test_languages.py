import re

import pytest

from backstay.errors import Code
from gateway.chinese import SENTENCES
from gateway.languages import prefers_chinese
from tests.support.api import answer
from tests.support.scripted_model import fails


@pytest.mark.parametrize("code", Code)
def test_every_code_has_a_chinese_sentence(code):
    assert re.search("[\u4e00-\u9fff].*。$", SENTENCES.get(code, "")), (
        "Add it to gateway/chinese.py."
    )


@pytest.mark.parametrize(
    ("header", "chinese"),
    [
        ("zh", True),
        ("zh-CN,zh;q=0.9,en;q=0.8", True),
        ("en;q=0.5, ZH-Hant-TW ; q=0.7", True),
        ("fr, zh;q=0.1", True),
        ("en-US,en;q=0.9,zh;q=0.8", False),
        ("en, zh", False),
        ("*, zh;q=0.5", False),
        ("zh;q=0", False),
        ("zh;q=lots", False),
        ("zha", False),
        ("", False),
    ],
)
def test_the_preferred_language(header, chinese):
    assert prefers_chinese(header) is chinese


def test_a_refusal_keeps_its_code_and_its_cause(member):
    english = member.get("/api/admin/actors").json()["error"]
    chinese = member.get("/api/admin/actors", headers={"Accept-Language": "zh-CN"}).json()["error"]

    assert chinese["code"] == english["code"] == "FORBIDDEN"
    assert "system.actors.manage" in english["message"]
    assert chinese["message"] == f"没有执行此操作的权限。详情：{english['message']}"
    assert member.get("/api/admin/actors").json()["error"]["message"] == english["message"]


def test_a_failed_run_is_told_in_each_readers_language(member, model):
    run = member.start(model.script(fails(400)).tag)
    english = run.result()["error"]
    member.headers["Accept-Language"] = "zh"

    expected = english | {"message": f"{SENTENCES[english['code']]}详情：{english['message']}"}
    assert run.events()[-1]["error"] == expected
    assert answer(member.get(f"{run.path}/result"))["error"] == expected
