"""A PostgreSQL of the project's own, for a machine that has none.

Every process of the cluster inherits one file lock. So the lock is free exactly when none of
them is alive, which a pid file cannot tell after a crash or in a restarted container.
"""

import fcntl
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from backstay.local import LocalError
from backstay.local.child import free_port, spawn, stop
from backstay.local.programs import postgres_bin

_ROLE = "backstay"
_NOBODY = 65534
_POLL_SECONDS = 0.01
_VACATE_SECONDS = 10.0

# Given on the command line, so that a cluster made by an older release gets them too.
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "max_connections": "200",
    "fsync": "on",
    "timezone": "UTC",
    "log_timezone": "UTC",
    # No process that one machine without standbys has no use for.
    "io_method": "sync",
    "max_logical_replication_workers": "0",
    "max_parallel_workers_per_gather": "0",
    "jit": "off",
    "shared_buffers": "48MB",  # The system's cache holds the rest.
    # Files in the cluster, which a start clears. Those in /dev/shm would outlive a crash.
    "dynamic_shared_memory_type": "mmap",
    # Statements and the details of errors can quote stored values.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}


class PrivatePostgres:
    """The cluster in `data_dir/postgres`. It keeps the password that it was first started with."""

    def __init__(self, data_dir: Path, password: str) -> None:
        self._data_dir = data_dir.resolve()
        self._cluster = self._data_dir / "postgres"
        self._pid_file = self._cluster / "postmaster.pid"
        self._password = password
        self._port = free_port()
        self.log = self._data_dir / "postgres.log"
        self.url = (
            f"postgresql://{_ROLE}:{quote(password, safe='')}@127.0.0.1:{self._port}/postgres"
        )

    def start(self) -> subprocess.Popen[bytes]:
        """Returns the postmaster once it accepts connections. SIGINT stops it fast and cleanly."""
        programs = postgres_bin()
        try:
            self._data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (self._data_dir / "postgres.lock").open("w") as lock:
                return self._start(programs, lock.fileno())
        except OSError as error:
            raise LocalError(
                f"Cannot keep PostgreSQL in {self._data_dir}: {error}. "
                "Choose a data directory that you can write."
            ) from error

    def _start(self, programs: Path, lock: int) -> subprocess.Popen[bytes]:
        lock_file = os.fstat(lock)
        name = f"backstay-{lock_file.st_dev}-{lock_file.st_ino}"
        self._await_vacancy(lock, name)
        if not self._cluster.exists():
            self._create(programs, lock)
        self._pid_file.unlink(missing_ok=True)  # Its pid may be another program's by now.
        settings = {"cluster_name": name, "port": self._port, **_SETTINGS}
        command = [programs / "postgres", *(f"--{key}={value}" for key, value in settings.items())]
        postmaster = self._spawn(command, self._cluster, lock, death_signal=signal.SIGINT)
        try:
            # No deadline: recovery takes as long as it takes, and a failure ends the process.
            while not self._is_ready():
                if postmaster.poll() is not None:
                    raise self._failure("PostgreSQL did not start")
                time.sleep(_POLL_SECONDS)
        except BaseException:
            stop(postmaster, signal.SIGINT)
            raise
        return postmaster

    def _await_vacancy(self, lock: int, name: str) -> None:
        deadline = time.monotonic() + _VACATE_SECONDS
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            _kill_orphans(name)
            time.sleep(5 * _POLL_SECONDS)
        raise LocalError(
            f"A PostgreSQL is already running in {self._cluster}. Stop the `backstay serve` that "
            f"uses it (or the process named first in {self._pid_file.name} there), "
            "or choose another data directory."
        )

    def _create(self, programs: Path, lock: int) -> None:
        """Builds the cluster under another name, so that a half-made one is never started."""
        draft = self._data_dir / "postgres.new"
        password_file = self._data_dir / "postgres.password"
        if draft.exists():
            shutil.rmtree(draft)
        draft.mkdir(mode=0o700)
        password_file.touch(mode=0o600)
        try:
            password_file.write_text(self._password, encoding="utf-8")
            command = [
                programs / "initdb",
                f"--username={_ROLE}",
                f"--pwfile={password_file}",
                "--auth=scram-sha-256",
                "--encoding=UTF8",
                # This order of text does not change with the system's libraries.
                "--locale=C",
                "--locale-provider=builtin",
                "--builtin-locale=C.UTF-8",
                "--no-instructions",
            ]
            initdb = self._spawn(command, draft, lock)
            try:
                if initdb.wait():
                    raise self._failure("PostgreSQL could not create its cluster")
            finally:
                stop(initdb)
        finally:
            password_file.unlink()
        draft.rename(self._cluster)

    def _spawn(
        self, command: list[Any], cluster: Path, lock: int, **options: Any
    ) -> subprocess.Popen[bytes]:
        self.log.touch(mode=0o600)
        with self.log.open("ab") as log:
            return spawn(
                command,
                # Without a locale, the postmaster on macOS starts a thread and then refuses to run.
                env={"PGDATA": str(cluster), "LC_ALL": "C", "TZ": "UTC"},
                account=_account_for(cluster),
                cwd=cluster,
                pass_fds=[lock],
                stdout=log,
                stderr=log,
                **options,
            )

    def _is_ready(self) -> bool:
        """Reads the status line of the pid file, as `pg_ctl` does."""
        try:
            return self._pid_file.read_bytes().split()[-1:] == [b"ready"]
        except FileNotFoundError:
            return False

    def _failure(self, what: str) -> LocalError:
        ending = self.log.read_text(errors="replace").splitlines()[-5:]
        advice = "Mend that, or set DATABASE_URL to a PostgreSQL of your own."
        return LocalError("\n".join([f"{what}. {self.log} ends:", *ending, advice]))


def _account_for(cluster: Path) -> tuple[int, int] | None:
    """Who runs PostgreSQL in place of root, which it refuses: the cluster's owner, or `nobody`.

    That account must pass through directories such as /root, so `spawn` leaves it one capability:
    less than the services have, which run as root and alone know the password. The other ways
    fail. Docker forbids user namespaces by default, and paths through an inherited descriptor do
    not reach the programs, since PostgreSQL resolves its own real path.
    """
    if os.geteuid() != 0:
        return None
    if sys.platform != "linux":
        raise LocalError("PostgreSQL refuses to run as root. Run Backstay as an ordinary user.")
    if cluster.stat().st_uid == 0:  # It is new, or root copied it here.
        try:
            nobody = pwd.getpwuid(_NOBODY)  # `initdb` needs an account with a name.
            for path in [*cluster.rglob("*"), cluster]:
                os.chown(path, nobody.pw_uid, nobody.pw_gid, follow_symlinks=False)
        except (KeyError, OSError) as error:
            raise LocalError(
                f"PostgreSQL refuses to run as root, and {cluster} cannot be given to `nobody` "
                f"({error}). Run Backstay as an ordinary user, or set DATABASE_URL."
            ) from error
    owner = cluster.stat()
    return owner.st_uid, owner.st_gid


def _kill_orphans(name: str) -> None:
    """Ends the backends of cluster `name` if its postmaster is dead.

    An idle one notices by itself, but a busy one would first finish its query. Each has its own
    process group, so they are found by their titles. Without /proc they are only waited for.
    """
    backends = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            title = path.read_bytes()
            if f"\0--cluster_name={name}\0".encode() in title:
                return
            if title.startswith(f"postgres: {name}: ".encode()):
                backends.append(int(path.parent.name))
    for pid in backends:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
