from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.shared.skills.packages import BadSkill, read_skill
from tests.sandbox.support import skill_md

SHOP = """
@shop.command
def refund() -> str:
    '''Refund.'''
shop.operation("help", route="fast", %s)
"""


def having(project, fields, **skills):
    for folder, text in skills.items():
        project.write(f"skills/{folder}/SKILL.md", text)
    return project.shop(SHOP % fields)


def test_a_release_holds_the_versions_that_are_listed(project):
    listed = "skills=['tone@2', 'data-verification', 'evidence-briefing', 'incident-coordination']"
    having(project, listed, old=skill_md(more="version: 1"), new=skill_md(more="version: 2"))
    project.write("skills/new/.env", "KEY=1").write("skills/new/refs/a.md", "A")
    release = project.release()

    assert release.operations["shop.help"].skills[:2] == ("tone@2", "data-verification@1.0.0")
    assert len(release.skills) == 4
    assert release.skills["tone@2"].files == {"refs/a.md": b"A"}


def test_only_the_tools_that_are_needed_come_along(project):
    operation = having(project, "skills=['tone']", a=skill_md()).release().operations["shop.help"]
    assert operation.tools == ("system.activate_skill",)


@pytest.mark.parametrize(
    ("fields", "more", "problem"),
    [
        ("skills=['tune']", "", "shop.py:5: There is no skill `tune`. Did you mean `tone`?"),
        ("skills=['tone@2']", "version: 1", "Did you mean `tone@1`?"),
        ("skills=['tone']", "requires: {tools: [shop.refund]}", "a skill grants nothing"),
        ("skills=['tone']", "requires: {skills: [evidence-briefing]}", "to the `skills` of"),
        ("skills=['tone']", "requires: {skills: [tone]}", "require each other: tone > tone"),
        ("skills=['tone']", "require: {tools: [shop.refund]}", "Did you mean `requires`?"),
        ("skills=['tone']", "requires:\ntools: [shop.refund]", "belongs under `requires`"),
        ("skills=['tone']", "requires: [shop.refund]", "`requires` is not understood"),
        ("skills=['tone']", "note: use when: asked", "a/SKILL.md:4: The header is not valid YAML"),
        ("skills=['tone']", "note: \x1b[1m", "SKILL.md:4: The header has a control character"),
        ("skills=['tone']", "requires:\n\xa0tools:\xa0[shop.refund]", "a skill grants nothing"),
        ("skills=['tone']", "name: other", "set twice"),
        ("uploaded_skills=['My Skill']", "", "Write a skill's name"),
        ("tools=['system.activate_skill']", "", "comes with `skills`"),
    ],
)
def test_a_mistake_is_named(project, fields, more, problem):
    assert problem in having(project, fields, a=skill_md(more=more)).problem()


def test_a_link_out_of_a_skill_is_refused(project):
    having(project, "skills=['tone']", a=skill_md()).write(".env", "KEY=1")
    (project.path / "skills/a/notes.md").symlink_to(project.path / ".env")
    assert project.problem().startswith("skills/a/notes.md:1: This is not a file within the skill.")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff---\r\nname: tone\r\nversion: 1.10\r\ndescription: A b.\r\n---\r\nOne\r\n---\r\nTwo",
        "\n--- \nname: 'tone'\nlicense: MIT\nmetadata:\n  version: '1.10'\n"
        "description: >\n  A\n  b.\n---\t\n\nOne\n---\nTwo\n\n",
    ],
)
def test_a_skill_as_people_save_it(saved):
    skill = read_skill({"SKILL.md": saved.encode()})
    assert (skill.key, skill.description) == ("tone@1.10", "A b.")
    assert skill.instructions == "One\n---\nTwo"


def test_skill_json_adds_and_may_not_contradict():
    files = {"SKILL.md": skill_md().encode()}
    more = b'{"name": "tone", "version": "2", "requires": {"tools": ["shop.refund"]}}'
    skill = read_skill(files | {"skill.json": more})
    assert (skill.key, skill.tools, skill.files) == ("tone@2", ("shop.refund",), {})
    with pytest.raises(BadSkill, match="`name` differs"):
        read_skill(files | {"skill.json": b'{"name": "other"}'})


@given(
    st.lists(
        st.sampled_from(
            [
                *("requires: ", "version: ", "metadata: ", "tools: ", "skills: ", "&a ", "*a"),
                *('"\\ud800"', '"\\U99999999"', "? ", "- ", "\n", *" []{}:x\0"),
            ]
        ),
        max_size=10,
    )
)
def test_any_header_is_read_or_refused(parts):
    with suppress(BadSkill):
        assert read_skill({"SKILL.md": skill_md(more="".join(parts)).encode()}).name == "tone"
