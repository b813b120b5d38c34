"""`init`, `check`, and what `serve` refuses before it starts anything."""

import shlex

import pytest

from tests.cli.commands import backstay, complaint, listener, output
from tests.support.mesh import BACKSTAY

SHOP, CONFIG = "modules/shop.py", "backstay.yaml"
SECOND_CHAT = 'shop.operation("chat", route="agent.fast")\nshop.operation('
SHOW_VARIABLES = (
    "import os\nprint(*map(os.environ.get, ['A', 'B', 'MODEL_API_KEY', 'DATABASE_URL']))\n"
)


def test_init_writes_a_sound_project_and_says_how_to_serve_it(tmp_path):
    project = tmp_path / "new" / "my agents"

    advice = output(backstay("init", project)).splitlines()[-1]

    words = shlex.split(advice)
    assert words[2:] == [BACKSTAY[0], "-m", "backstay", "serve", str(project)]
    checked = backstay("check", cwd=project)
    assert (
        output(checked)
        == "shop.chat: tools shop.order_status, shop.refund_order\nThe project is sound.\n"
    )
    assert "agent.fast has no deployment with an endpoint" in checked.stderr


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")

    assert ".gitignore exists" in complaint(backstay("init", tmp_path))
    assert "Cannot write" in complaint(backstay("init", tmp_path / ".gitignore"))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        (".gitignore", "mine")
    ]


def test_check_of_what_is_no_project(tmp_path):
    assert "backstay init" in complaint(backstay("check", tmp_path))


@pytest.mark.parametrize(
    ("file", "old", "new", "told"),
    [
        (SHOP, "shop.operation(", SECOND_CHAT, ["shop.chat", "Rename"]),
        (SHOP, "[order_status,", '["shop.order_state",', ["order_state", "shop.order_status"]),
        (SHOP, "agent.fast", "agent.fats", ["agent.fats", "agent.fast"]),
        (CONFIG, "${MODEL_URL:-}", "${MODEL_URL}", ["MODEL_URL is not set", "Set it"]),
    ],
    ids=["duplicate key", "unknown tool", "unknown route", "unset variable"],
)
def test_a_broken_project_is_refused_before_any_port_or_file(starter, file, old, new, told):
    path, data_dir = starter / file, starter / "data"
    path.write_text(path.read_text().replace(old, new))

    checked = complaint(backstay("check", starter))
    with listener() as taken:  # Were the port tried first, that would be the complaint.
        port = taken.getsockname()[1]
        served = complaint(backstay("serve", starter, "--port", port, "--data-dir", data_dir))

    assert checked.startswith(f"{path}:")
    assert [words for words in told if words not in checked] == []
    assert served == f"{checked}Nothing was started.\n"
    assert not data_dir.exists()


def test_serve_names_the_option_to_change(starter):
    def serve(*options):
        return complaint(backstay("serve", *options, cwd=starter)).splitlines()[-1]

    with listener() as taken:
        port = taken.getsockname()[1]
        assert serve("--port", port) == (
            f"Cannot listen on 127.0.0.1:{port}: Address already in use. Give another --port."
        )
    assert serve("--port", 0, "--host", "::1%none").endswith("Give another --host.")
    assert serve("--port", 0, "--data-dir", CONFIG).startswith(f"Cannot use {CONFIG} as the data")
    assert not (starter / ".backstay/postgres").exists()


def test_serve_never_replaces_lost_or_damaged_secrets(starter):
    (starter / ".backstay/postgres").mkdir(parents=True)
    secrets = starter / ".backstay/secrets.json"

    assert "secrets.json is missing" in complaint(backstay("serve", "--port", 0, cwd=starter))
    assert not secrets.exists()
    secrets.write_text("{}")
    assert "secrets.json is damaged" in complaint(backstay("serve", "--port", 0, cwd=starter))
    assert secrets.read_text() == "{}"


def test_dotenv_fills_in_what_is_unset_and_modules_see_none_of_its_secrets(starter):
    (starter / SHOP).write_text((starter / SHOP).read_text() + SHOW_VARIABLES)
    lines = ["# Saved on Windows", "export A='a é'", "B=file", "MODEL_API_KEY=k", "DATABASE_URL=u"]
    (starter / ".env").write_text("\r\n".join(lines), encoding="utf-8-sig")

    assert output(backstay("check", starter, B="shell")).startswith("a é shell None None\n")


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (b"A=1\n\n\nDATABASE_URL: hunter2\n", ".env:4: Write NAME=value"),
        (b'A="hunter2\n', ".env:1: Write NAME=value, and close quotes"),
        ("A=hunter2".encode("utf-16"), ".env is not UTF-8"),
        (b"A=hunter2\0", ".env into the environment: embedded null"),
    ],
    ids=["colon", "open quote", "UTF-16", "NUL"],
)
def test_a_broken_dotenv_is_named_and_not_quoted(starter, content, told):
    (starter / ".env").write_bytes(content)

    problem = complaint(backstay("check", starter))

    assert told in problem
    assert "hunter2" not in problem
