import pytest

from tests.project.conftest import Folder


@pytest.fixture
def project(tmp_path):
    return Folder(tmp_path)


def test_a_release_has_only_the_built_in_tools_that_it_uses(project):
    project.shop("shop.operation('chat', route='fast', tools=['system.search_memories'])")

    assert project.release().tools.keys() == {"system.search_memories"}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("shop.adapter(lambda record: True)", "function of `(object, reader)`"),
        ("shop.adapter(lambda a, b: True); shop.adapter(lambda a, b: True)", "one adapter"),
        ("shop.operation('chat', route='fast', recall='often')", "not a boolean"),
        ("shop.operation('chat', route='fast', tools=['system.save_memories'])", "save_memory`?"),
    ],
)
def test_a_mistake_is_named(project, code, cause):
    assert cause in project.shop(code).problem()
