"""What an operator has at hand: a PostgreSQL, its programs, and the `backstay` command."""

import secrets
import signal
import subprocess
from pathlib import Path

from backstay.local.child import stop
from backstay.local.postgres import PrivatePostgres
from backstay.local.programs import postgres_bin
from tests.support.mesh import BACKSTAY, clean_environment

PASSWORD = "the-database-password"


def new_secret():
    return secrets.token_urlsafe(32)


def backstay(*arguments, cwd=None, **variables):
    """The status and all the output, in which no secret may appear."""
    done = subprocess.run(
        [*BACKSTAY, *map(str, arguments)],
        env=clean_environment(**variables),
        cwd=cwd or Path(__file__).parent,  # Not where a developer's own mesh may be.
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
    )
    hidden = [value for name, value in variables.items() if name.endswith(("_KEY", "_TOKEN"))]
    for secret in [PASSWORD, "Traceback", *hidden]:
        assert not (isinstance(secret, str) and secret and secret in done.stdout), done.stdout
    return done.returncode, done.stdout


def postgres_program(name, *arguments):
    done = subprocess.run(
        [postgres_bin() / name, *arguments], env={}, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def psql(url, *statements):
    return postgres_program("psql", url, "-XAtq", *(f"--command={each}" for each in statements))


class Cluster:
    def __init__(self, directory):
        self._postgres = PrivatePostgres(directory, PASSWORD)
        self.url = self._postgres.url

    def __enter__(self):
        self.postmaster = self._postgres.start()
        return self

    def __exit__(self, *_):
        stop(self.postmaster, signal.SIGINT)

    def new_database(self, *, pgvector=True):
        """The URL of an empty one, for an owner who is no superuser."""
        name = f"own_{secrets.token_hex(4)}"
        psql(
            self.url,
            f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'",
            f"CREATE DATABASE {name} OWNER {name}",
        )
        if pgvector:
            psql(self.url.removesuffix("postgres") + name, "CREATE EXTENSION vector")
        return self.url.replace("//backstay:", f"//{name}:").removesuffix("postgres") + name


def name_in(url):
    """That of a new database, and of its owner."""
    return url.rpartition("/")[2]
