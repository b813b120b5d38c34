"""What the program of a stdio server can reach."""

import json
import socket
import sys

import pytest

from backstay.shared.mcp_client.programs import running
from backstay.shared.mcp_client.servers import Confinement, McpServer, NotSent

REPORTER = """
import json, pathlib, socket, sys, msgspec

def works(attempt):
    try:
        attempt()
    except OSError:
        return False
    return True

attempts = {
    "reads .env": pathlib.Path(".env").read_text,
    "reads data": pathlib.Path("data/a").read_text,
    "writes data": pathlib.Path("data/b").touch,
    "writes project": pathlib.Path("b").touch,
    "connects": lambda: socket.create_connection(("127.0.0.1", int(sys.argv[1]))),
}
print(json.dumps([name for name, attempt in attempts.items() if works(attempt)]))
"""


@pytest.fixture
def project(tmp_path):
    tmp_path.chmod(0o755)
    (project := tmp_path / "project").mkdir()
    return project


@pytest.fixture
def abilities(project):
    (project / "server.py").write_text(REPORTER)
    (project / ".env").write_text("KEY=hush")
    (project / "data").mkdir()
    (project / "data").chmod(0o777)  # Under root, a sandbox is nobody.
    (project / "data/a").touch()

    async def abilities(**terms):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = sys.executable, "server.py", str(listener.getsockname()[1])
            server = McpServer(name="own", command=command, directory=str(project), **terms)
            async with running(server, show_stderr=True) as (output, _):
                return json.loads(await output.readline())

    return abilities


async def test_by_default_it_has_its_script_and_its_packages_alone(abilities):
    assert await abilities() == []


@pytest.mark.parametrize(
    ("sandbox", "expected"),
    [
        (Confinement(read=("data",)), ["reads data"]),
        (Confinement(write=("data",)), ["reads data", "writes data"]),
        (Confinement(read=("..",)), []),
        (Confinement(network=True), ["connects"]),
        (None, ["reads .env", "reads data", "writes data", "writes project", "connects"]),
    ],
)
async def test_it_gets_what_the_project_gives_it(abilities, project, sandbox, expected):
    assert await abilities(sandbox=sandbox) == expected
    assert (project / "data/b").exists() == ("writes data" in expected)
    assert (project / "data").owner() == project.owner()


async def test_a_missing_folder_is_named(abilities):
    with pytest.raises(NotSent, match=r"No such file or directory: .*/dta"):
        await abilities(sandbox=Confinement(write=("dta",)))


async def test_it_is_not_started_without_a_sandbox(abilities, monkeypatch):
    monkeypatch.setenv("BACKSTAY_BUBBLEWRAP", "no-such-program")
    with pytest.raises(NotSent, match=r"install bubblewrap.*`sandbox: false`"):
        await abilities()
