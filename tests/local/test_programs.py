import socket
import subprocess
import sys

import pytest

from backstay.local import LocalError
from backstay.local.programs import cached, postgres_bin

# It writes a file, and then fails or waits if it is told to.
FILLER = """
import socket
from backstay.local import LocalError
from backstay.local.programs import run_filler

def fill(directory, name, port=None):
    (directory / name).touch()
    if name == "refused":
        raise LocalError("Mend it like this.")
    if port:
        socket.create_connection(("127.0.0.1", int(port))).recv(1)

run_filler(fill)
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    (tmp_path / "filler.py").write_text(FILLER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("BACKSTAY_CACHE_DIR", str(tmp_path / "a cache"))
    return tmp_path / "a cache"


@pytest.fixture
def held_fill(cache):
    """A process whose filler waits, half done, for the returned connection to close."""
    with socket.create_server(("127.0.0.1", 0)) as gate:
        gate.settimeout(30)
        with start_fill("first", str(gate.getsockname()[1])) as process, gate.accept()[0] as hold:
            yield process, hold


def start_fill(*arguments):
    script = f"from backstay.local.programs import cached; cached('entry', 'filler', *{arguments})"
    return subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE)


def files_in(directory):
    return [path.name for path in directory.glob("[!.]*")]


def test_an_entry_is_filled_once(cache):
    assert cached("entry", "filler", "first") == cached("entry", "filler", "second")
    assert files_in(cache / "entry") == ["first"]


def test_a_second_process_waits_for_the_first(cache, held_fill):
    first, hold = held_fill
    with start_fill("second") as second:
        said = second.stderr.readline()
        hold.close()
    assert b"Waiting for another process" in said
    assert (first.wait(30), second.returncode) == (0, 0)
    assert files_in(cache / "entry") == ["first"]


def test_an_interrupted_entry_is_filled_anew(cache, held_fill):
    first, hold = held_fill
    first.kill()
    first.wait()
    hold.close()
    assert files_in(cached("entry", "filler", "second")) == ["second"]


def test_a_fillers_complaint_reaches_the_caller_and_the_entry_does_not_count(cache):
    with pytest.raises(LocalError, match=r"^Mend it like this\.$"):
        cached("entry", "filler", "refused")
    assert files_in(cached("entry", "filler", "second")) == ["second"]


def test_an_unusable_cache_names_the_variable(cache):
    cache.touch()
    with pytest.raises(LocalError, match="BACKSTAY_CACHE_DIR"):
        cached("entry", "filler", "first")


@pytest.fixture
def cut_network(monkeypatch):
    """Returns a function that sends all HTTPS to a proxy which refuses to connect."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))

        def cut():
            for name in ("HTTPS_PROXY", "https_proxy"):
                monkeypatch.setenv(name, f"http://127.0.0.1:{deaf.getsockname()[1]}")
            for name in ("NO_PROXY", "no_proxy"):
                monkeypatch.delenv(name, raising=False)

        yield cut


def test_a_fetch_without_a_network_says_what_to_do(cache, cut_network):
    cut_network()
    with pytest.raises(LocalError, match=r"(?s)Cannot fetch postgresql=18.*DATABASE_URL"):
        postgres_bin()


def test_programs_are_fetched_aloud_and_then_need_no_network(cache, cut_network, capfd):
    programs = postgres_bin()
    assert programs.is_relative_to(cache)
    assert b"(PostgreSQL) 18." in subprocess.check_output([programs / "postgres", "-V"], env={})
    assert "Downloading" in capfd.readouterr().err
    cut_network()
    assert postgres_bin() == programs
    assert capfd.readouterr() == ("", "")


def test_the_caller_does_not_import_what_fetches_and_converts():
    script = (
        "import sys, backstay.local.model, backstay.local.postgres as postgres\n"
        "postgres.postgres_bin()\n"
        "print(sys.modules.keys() & {'rattler', 'numpy', 'gguf', 'huggingface_hub'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"
