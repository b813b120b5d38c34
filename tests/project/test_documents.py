import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backstay.shared.project import ProjectError
from tests.project.conftest import CONFIG

TEXT = CONFIG + "  审核员: []\n"
rewrites_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(project, encoding, newline):
    expected = project.config(TEXT).release()
    assert project.config(TEXT.replace("\n", newline).encode(encoding)).release() == expected


@pytest.mark.parametrize(
    ("content", "line", "expected"),
    [
        (TEXT.encode("gbk"), 9, "Save it as plain UTF-8"),
        (CONFIG.encode("utf-16-le"), 1, "Save it as plain UTF-8"),
        (CONFIG.replace("  ", "\t").encode(), 2, "in place of tabs"),
        (CONFIG.replace("  ", "\xa0\xa0").encode(), 2, "an ordinary space"),
        (CONFIG.replace("endpoint: ", "endpoint:\xa0").encode(), 4, "ASCII colon and space"),
        (b"roles: {}\n---\nroutes: {}", 2, "Remove this `---`"),
        (b"roles:\n  a: []\n b: []", 3, "Check the indentation"),
        (b"roles:\n  a: [x\n  b: []\n", 3, "Check the indentation"),
        (b"roles:\n  a: []\n  b\n  c: []", 3, "could not find expected ':'"),
        (b"roles: &r {a: *r}", 1, "nests without end"),
        (b"roles:\n  [a]: []", 2, "not plain text"),
        (b'roles:\n  a: ["\\ud800"]', 2, "surrogate"),
        (b'roles:\n  a: ["\\UFFFFFFFF"]', 1, "escape"),
        ("roles:\n  a: [“shop.*”]".encode(), 2, "curly quotes"),
    ],
)
def test_a_file_that_cannot_be_read(project, content, line, expected):
    problem = project.config(content).problems()[0]
    assert problem.startswith(f"backstay.yaml:{line}: ")
    assert expected in problem


def test_anchors_and_merges(project):
    deployments = (
        project.config("""
        deployments:
          small: &base
            endpoint: ${URL}
            model: small
            api_key: ${KEY:-}
          large:
            model: large
            <<: *base
    """)
        .release({"URL": "http://models.test"})
        .deployments
    )
    assert [(d.endpoint, d.model, d.api_key_variable) for d in deployments.values()] == [
        ("http://models.test", "large", "KEY"),
        ("http://models.test", "small", "KEY"),
    ]


def test_scalars_follow_yaml_1_2(project):
    project.deployment(
        "endpoint:", "model: m", "parameters: {on: [010, 1e3, 1:30, 2024-01-02, !!str 1, ~], 5: x}"
    )
    assert project.release().deployments["main"].parameters == {
        "on": [10, 1000.0, "1:30", "2024-01-02", "1", None],
        "5": "x",
    }


words = st.text(st.characters(max_codepoint=0x2FFF, exclude_characters="$"), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


@rewrites_one_folder
@given(values)
def test_json_means_the_same_as_yaml(project, value):
    project.deployment("endpoint:", "model: m", f"parameters: {{value: [{json.dumps(value)}]}}")
    assert project.release().deployments["main"].parameters == {"value": [value]}


pieces = st.sampled_from(
    [*"\n\t :-[]{},#&*!|>'\"?%\\\0", "", "  ", "<<: ", "${A}", "${", "null", "1", "&a ", "*a"]
)


@rewrites_one_folder
@given(st.lists(st.tuples(st.integers(0, len(CONFIG)), st.integers(0, 12), pieces), max_size=4))
def test_a_damaged_file_gives_a_release_or_a_located_problem(project, edits):
    text = CONFIG
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    try:
        project.config(text.encode()).compose()
    except ProjectError:
        lines = [int(problem.split(":")[1]) for problem in project.problems()]
        assert all(1 <= line <= text.count("\n") + 1 for line in lines)
