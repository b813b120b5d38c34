import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay import Source
from backstay.shared import templates
from backstay.shared.pointers import overlap
from backstay.shared.templates import BadTemplate, render

ORDER = {"properties": {"order": {"properties": {"id": {}, "items": {}}}, "email": {}}}


def declare(project, **fields):
    return project.shop(f"shop.operation('chat', route='fast', **{fields!r})")


@pytest.mark.parametrize(
    ("prompt", "why"),
    [
        ("{{ name }}", "uses `name`, which is undefined"),
        ("{{ input.email }}", "`input.email`, which may not leave"),
        ("{{ input['order'].idd }}", "has no `idd`"),
        ("{{ input.order", "has a mistake on its line 1"),
        ("{{ input.order.keys() }}", "calls a function"),
        ("{% include 'backstay.yaml' %}", "another file"),
        ("{{ 'a' | center(9) }}", "uses the filter `center`"),
        ("{{ 'a' | indent(input.order.id) }}", "a variable as an argument"),
        ("{% set input = 1 %}", "assigns to `input`"),
    ],
)
def test_a_mistake_in_a_template_fails_the_check(project, prompt, why):
    assert why in declare(project, input=ORDER, send=["/order"], prompt=prompt).problem()


def test_a_sound_template_passes_and_a_hook_may_give_any_name(project):
    project.shop("""
        shop.operation('a', route='fast', prompt='{% for c in input.message %}{{ c }}{% endfor %}')
        shop.operation('b', route='fast', prompt='{{ name }}', prepare=lambda given: None)
    """)

    assert list(project.compose().hooks) == ["shop.b"]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"prepare": "look_up", "prompt": "{{ name }}"}, "not a function of the input"),
        ({"max_input_bytes": 2**20 + 1}, "Write 1 to 1048576"),
    ],
)
def test_a_wrong_hook_or_limit_is_the_only_mistake_named(project, fields, why):
    assert why in declare(project, **fields).problem()


@pytest.mark.parametrize(("instructions", "imported"), [('{"a": {}}', False), ("{{ 1 }}", True)])
def test_jinja_is_imported_only_for_a_template(project, instructions, imported):
    code = (
        "import sys, pathlib, tool_host.tools, backstay.shared.project as project;"
        "project.compose(pathlib.Path(sys.argv[1]), {}); print('jinja2' in sys.modules)"
    )
    path = declare(project, instructions=instructions).path

    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == f"{imported}\n"


@given(st.text(st.sampled_from("{}%#'\" \n\rx<")))
def test_a_value_comes_out_as_it_went_in(text):
    assert render("<{{ input }}>", {"input": text}) == f"<{text}>"


def test_values_are_json_and_fields_hide_methods():
    source = "{% for x in a.items %}{{ loop.index }}:{{ x }} {% endfor %}{{ a.b | default('-') }}"

    assert render(source, {"a": {"items": [None, {"é": True}]}}) == '1:null 2:{"é":true} -'


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("{{ text.__class__ }}", "uses `__class__`, which is undefined"),
        ("{{ {}[text] }}", "uses a value, which is undefined"),
        ("{{ [missing] }}", "uses `missing`, which is undefined"),
        ("{{ text * big }}", "not a number"),
        ("{{ text % big }}", "not a number"),
        ("{{ big ** big }}", "raised OverflowError"),
        ("{% for _ in text %}{{ text }}{% endfor %}", "gives more than"),
        ("{% for _ in text %}{% for _ in text if false %}{% endfor %}{% endfor %}", "took over"),
    ],
)
def test_no_value_makes_rendering_run_away(monkeypatch, source, why):
    monkeypatch.setattr(templates, "MAX_RENDER_SECONDS", 0.3)

    with pytest.raises(BadTemplate, match=why):
        render(source, {"text": "z" * 100_000, "big": 10**9})


def test_two_allowlists_overlap_in_the_narrower_pointers():
    assert overlap(["/a", "/b/c", "/d"], ["/a/x", "/b", "/dd"]) == ("/a/x", "/b/c")
    assert overlap([""], ["/a"]) == ("/a",)


@pytest.mark.parametrize("fields", [{"id": "a]"}, {"title": ""}, {"url": "javascript:alert(1)"}])
def test_a_source_is_checked(fields):
    with pytest.raises(ValueError, match=f"source's {next(iter(fields))}"):
        Source(**{"id": "a", "title": "A"} | fields)
