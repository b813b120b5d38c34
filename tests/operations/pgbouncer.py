"""A real PgBouncer: that of Debian 13, which keeps prepared statements and can be told not to.

It is unpacked into the cache with its own libraries, so nothing is installed and any Debian runs
it. On another system, put a PgBouncer of 1.21 or later on the PATH.
"""

import os
import platform
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from backstay.local.child import free_port, spawn, stop
from backstay.local.programs import cached, run_filler
from tests.operations.tools import PASSWORD, name_in
from tests.support.waiting import eventually

_RELEASE = "trixie"
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_PACKAGES = (
    *("pgbouncer", "libaudit1", "libc6", "libcap-ng0", "libcap2", "libcares2"),
    *("libevent-2.1-7t64", "libpam0g", "libssl3t64", "libsystemd0", "libzstd1", "zlib1g"),
)
_NOBODY = (65534, 65534)  # PgBouncer refuses to run as root.


@contextmanager
def pgbouncer(directory, database_url, **settings):
    """Gives the URL of the same database through it."""
    name, port, behind = name_in(database_url), free_port(), urlsplit(database_url).port
    settings = {
        "listen_addr": "127.0.0.1",
        "listen_port": port,
        "unix_socket_dir": "",
        "auth_type": "scram-sha-256",
        "auth_file": "users.txt",
        "pool_mode": "transaction",
        # Few server connections, taken in turn: whatever relies on keeping one fails at once.
        "default_pool_size": 3,
        "server_round_robin": 1,
        "max_prepared_statements": 200,
        **settings,
    }
    lines = ["[databases]", f"{name} = host=127.0.0.1 port={behind}", "[pgbouncer]"]
    lines += [f"{key} = {value}" for key, value in settings.items()]
    (directory / "pgbouncer.ini").write_text("\n".join(lines))
    (directory / "users.txt").write_text(f'"{name}" "{PASSWORD}"\n')
    log = directory / "pgbouncer.log"
    with log.open("wb") as file:
        process = spawn(
            [*_command(), "pgbouncer.ini"],
            env={},
            cwd=directory,
            account=_NOBODY if os.geteuid() == 0 else None,
            stderr=file,
        )

    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(listens)
        yield database_url.replace(f":{behind}/", f":{port}/")
    finally:
        process.kill()
        stop(process)


def _command():
    if not (shutil.which("apt-get") and platform.freedesktop_os_release()["ID"] == "debian"):
        return [shutil.which("pgbouncer") or "pgbouncer"]
    root = cached(f"pgbouncer-{_RELEASE}", __name__)
    (libraries,) = root.glob("usr/lib/*-linux-gnu")
    (loader,) = libraries.glob("ld-linux*")
    return [loader, "--library-path", libraries, root / "usr/sbin/pgbouncer"]


def _unpack(root):
    with tempfile.TemporaryDirectory(dir=root) as name:
        work = Path(name)

        def run(*command):
            return subprocess.check_output(command, cwd=work, text=True)

        own = platform.freedesktop_os_release()["VERSION_CODENAME"]
        mirrors = "apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)"
        mirror = run(*mirrors, f"Release: {own}", "Component: main").split()[0]
        (work / "only.list").write_text(f"deb [signed-by={_KEYRING}] {mirror} {_RELEASE} main\n")
        apt = ["apt-get", "-qq", f"-oDir::Etc::sourcelist={work / 'only.list'}"]
        places = "State::lists", "Cache", "Etc::sourceparts"
        apt += [f"-oDir::{place}={tempfile.mkdtemp(dir=work)}" for place in places]
        run(*apt, "update")
        run(*apt, "download", *_PACKAGES)
        for package in work.glob("*.deb"):
            run("dpkg-deb", "--extract", package, root)


if __name__ == "__main__":
    run_filler(_unpack)
