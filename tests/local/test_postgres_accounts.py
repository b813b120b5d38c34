"""PostgreSQL starts for an ordinary user, for root, and for root as Docker confines it."""

import ctypes
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import backstay.local
from backstay.local.programs import install, postgres_bin

NOBODY = 65534
CAP_DAC_OVERRIDE = 1
CAP_DAC_READ_SEARCH = 2
DOCKER_CAPABILITIES = 0xA80425FB
PR_CAPBSET_READ = 23
PR_CAPBSET_DROP = 24

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
root_only = pytest.mark.skipif(os.geteuid() != 0, reason="the tests are not run as root")

# Writes, is killed, reads back, and prints the status of the postmaster.
SCENARIO = """
import signal, subprocess
from pathlib import Path
from backstay.local.postgres import PrivatePostgres
from backstay.local.programs import postgres_bin

def psql(query):
    command = [postgres_bin() / "psql", database.url, "-XAtc", query]
    return subprocess.check_output(command, env={}, text=True)

database = PrivatePostgres(Path("my project/data"), "p@ss word")
postmaster = database.start()
psql("create extension if not exists vector; drop table if exists kept")
psql("create table kept as select '[1,2]'::vector")
postmaster.kill()
postmaster.wait()
postmaster = database.start()
assert psql("select * from kept") == "[1,2]\\n"
print(Path(f"/proc/{postmaster.pid}/status").read_text(), end="")
postmaster.send_signal(signal.SIGINT)
assert postmaster.wait() == 0
"""


def run_scenario(directory, python=sys.executable, **options):
    """Returns the postmaster's uid and capabilities."""
    private = directory / "my project"
    output = subprocess.check_output([python, "-c", SCENARIO], cwd=directory, text=True, **options)
    for path in (private / "data", private / "data/postgres"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o700
    status = dict(line.split(":", 1) for line in output.splitlines())
    (uid,) = set(status["Uid"].split())
    return int(uid), int(status["CapPrm"], 16)


def prctl(option, argument):
    return ctypes.CDLL(None).prctl(option, ctypes.c_ulong(argument))


def confine_as_docker_does():
    for capability in range(64):
        if not DOCKER_CAPABILITIES >> capability & 1:
            prctl(PR_CAPBSET_DROP, capability)


@pytest.fixture(scope="module")
def private_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("a private cache")


@root_only
@pytest.mark.parametrize("confine", [None, confine_as_docker_does])
def test_root_below_private_directories(confine, tmp_path, private_cache, monkeypatch):
    monkeypatch.setenv("BACKSTAY_CACHE_DIR", str(private_cache))
    read_only = not confine and prctl(PR_CAPBSET_READ, CAP_DAC_READ_SEARCH)
    capability = CAP_DAC_READ_SEARCH if read_only else CAP_DAC_OVERRIDE
    assert run_scenario(tmp_path, preexec_fn=confine, umask=0o077) == (NOBODY, 1 << capability)
    for path in (tmp_path, private_cache):
        assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) == (0, 0o700)


@root_only
def test_root_starts_a_cluster_that_it_copied(tmp_path):
    (tmp_path / "original").mkdir()
    run_scenario(tmp_path / "original")
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    assert run_scenario(tmp_path / "copy")[0] == NOBODY


def test_an_ordinary_user(tmp_path, monkeypatch):
    if os.geteuid() != 0:
        assert run_scenario(tmp_path) == (os.geteuid(), 0)
        return
    # Root's Python and checkout may be out of that user's reach, so the user gets their own.
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        cache = str(home / "cache")
        monkeypatch.setenv("BACKSTAY_CACHE_DIR", cache)
        postgres_bin()
        python = install("python", "python=3.12", "platformdirs") / "python"
        shutil.copytree(Path(backstay.local.__file__).parent, home / "backstay/local")
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", home], check=True)
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        env = {"HOME": name, "BACKSTAY_CACHE_DIR": cache}
        assert run_scenario(home, python, env=env, **user) == (NOBODY, 0)
