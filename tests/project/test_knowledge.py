import pytest

from backstay.shared.project import ProjectError, compose


def test_a_base_may_be_declared_in_yaml(project):
    declared = "module: help\nknowledge_bases:\n  faq:\noperations:\n"
    project.write("modules/help.yaml", declared + "  ask: {route: fast, knowledge: [help.faq]}\n")

    base = compose(project.path, {}).release.knowledge_bases["help.faq"]

    assert (base.permission, base.manage_permission) == ("help.faq.read", "help.faq.manage")


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("shop.operation('a', route='fast', knowledge=['shop.fqa'])", "Did you mean `shop.faq`"),
        ("shop.operation('a', route='fast', knowledge=['shop.hr'])", "`shop.hr` is sensitive"),
        ("shop.operation('a', route='fast', tools=['system.search_knowledge'])", "nothing to"),
        ("shop.operation('a', route='fast', knowledge=['shop.faq'], retrieve=False)", "nothing"),
        ("shop.knowledge_base('a/b')", "The name `a/b`"),
        ("shop.imported_sessions('old', {})", "not a provider of sessions"),
    ],
)
def test_mistakes_are_named(project, code, problem):
    bases = "shop.knowledge_base('faq'); shop.knowledge_base('hr', classification='sensitive')"
    project.shop(f"{bases}\n{code}")

    with pytest.raises(ProjectError, match=f"shop.py:3: .*{problem}"):
        compose(project.path, {})
