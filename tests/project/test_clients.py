import pytest

from backstay.shared.release import ClientTerms

ORIGINS = "'origins': ['https://a.example']"


def test_a_client_operation_has_its_own_engine(project):
    project.shop(f"shop.operation('a', route='fast', client={{{ORIGINS}, 'tools': ('click',)}})")

    operation = project.release().operations["shop.a"]

    assert operation.engine == "client"
    assert operation.client == ClientTerms(origins=("https://a.example",), tools=("click",))


@pytest.mark.parametrize(
    ("client", "more", "problem"),
    [
        ("", "", "has no `origins`"),
        ("'origins': []", "", "no page could use it"),
        ("'origins': ['*']", "", "as a browser does"),
        ("'origins': ['https://a.example/']", "", "as a browser does"),
        ("'origins': ['https://a.example:443']", "", "no default port"),
        (f"{ORIGINS}, 'tools': ['shop.refund']", "", "a function's name"),
        (f"{ORIGINS}, 'session_seconds': 3601", "", "1 to 3600"),
        (ORIGINS, "recall=True", "it has no `recall`"),
        (ORIGINS, "prompt='Hi'", "it has no `prompt`"),
        (ORIGINS, "instructions='{{ input.message }}'", "no template"),
    ],
)
def test_mistakes_are_named(project, client, more, problem):
    project.shop(f"shop.operation('a', route='fast', client={{{client}}}, {more})")

    assert problem in project.problem()


def test_nothing_else_can_start_one(project):
    project.shop(f"""
        shop.operation('a', route='fast', client={{{ORIGINS}}})
        shop.operation('b', route='fast', subagents=['shop.a'])
    """)

    assert "shop.py:3: `shop.a` is a client operation" in project.problem()
