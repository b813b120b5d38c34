"""The cache of what local commands fetch once: conda-forge's programs and the demo's model.

Each entry is filled by a short-lived Python, so that the libraries which do it cost the
long-lived caller no memory.
"""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from backstay.local import LocalError
from backstay.local.child import spawn, stop

OFFLINE = "BACKSTAY_OFFLINE"

_CHANNEL = "conda-forge"
_COMPLETE = ".complete"


def cache_dir() -> Path:
    return Path(
        os.environ.get("BACKSTAY_CACHE_DIR") or platformdirs.user_cache_dir("backstay")
    ).resolve()


def postgres_bin() -> Path:
    """The directory of `postgres`, `initdb` and `psql`, with pgvector installed."""
    return install("postgresql", "postgresql=18", "pgvector")


def llama_bin() -> Path:
    """The directory of `llama-server`."""
    # Elsewhere the solver may choose a CUDA build of some gigabytes. macOS has none.
    build = "*" if sys.platform == "darwin" else "cpu*"
    return install("llama.cpp", f"llama.cpp >=9222 {build}")


def temporal_bin() -> Path:
    """The directory of `temporal`, which has a server for development in it."""
    return install("temporal", "temporalio-cli")


def node_bin() -> Path:
    """The directory of `node` and `npm`."""
    return install("node", "nodejs=24")


def mosquitto_bin() -> Path:
    """The directory of `mosquitto`, the MQTT broker of the plant example."""
    return install("mosquitto", "mosquitto").with_name("sbin")


def install(name: str, *specs: str) -> Path:
    """The `bin` directory of an environment that holds the conda packages `specs`."""
    # Programs have their own path built in, so a cache that was moved is filled anew.
    identity = repr((specs, sys.platform, platform.machine(), str(cache_dir())))
    digest = hashlib.sha256(identity.encode()).hexdigest()[:8]
    return cached(f"{name}-{digest}", "backstay.local.programs", *specs) / "bin"


def cached(name: str, module: str, *arguments: str) -> Path:
    """The cache's directory `name`, which `python -m module DIRECTORY *arguments` fills once.

    It is filled in place, because programs cannot be moved, and counts only once it is marked.
    """
    directory = cache_dir() / name
    try:
        if not (directory / _COMPLETE).exists():
            if os.environ.get(OFFLINE, "").lower() not in ("", "0", "false", "no", "off"):
                raise LocalError(f"{OFFLINE} is set, and the cache lacks {directory}.")
            directory.parent.mkdir(parents=True, exist_ok=True)
            with directory.with_name(f"{name}.lock").open("w") as lock:
                _fill(directory, lock.fileno(), module, *arguments)
    except OSError as error:
        raise LocalError(
            f"Cannot use the cache in {directory.parent}: {error.strerror}. "
            "Set BACKSTAY_CACHE_DIR to a directory that you can write."
        ) from error
    return directory


def _fill(directory: Path, lock: int, module: str, *arguments: str) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say(f"Waiting for another process that is fetching {directory.name}")
        fcntl.flock(lock, fcntl.LOCK_EX)
    if (directory / _COMPLETE).exists():
        return
    if directory.exists():
        shutil.rmtree(directory)
    directory.mkdir()
    filler = spawn(
        [sys.executable, "-P", "-m", module, directory, *arguments],
        env=os.environ,
        stdout=subprocess.PIPE,
        pass_fds=[lock],  # A filler that outlives this process still keeps others out.
        umask=0o022,  # Root's PostgreSQL runs these programs under another account.
    )
    try:
        complaint, _ = filler.communicate()
    finally:
        stop(filler)
    if filler.returncode:
        raise LocalError(
            complaint.decode().strip()
            or f"Fetching {directory.name} ended with status {filler.returncode}. Try again."
        )
    (directory / _COMPLETE).touch()


def run_filler(fill: Callable[..., None]) -> None:
    """The main program of a module given to `cached`. A `LocalError` reaches the caller."""
    try:
        fill(Path(sys.argv[1]), *sys.argv[2:])
    except LocalError as error:
        print(error)
        sys.exit(1)


def say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def _install_packages(prefix: Path, *specs: str) -> None:
    import asyncio

    import rattler
    from rattler.exceptions import GatewayError, InstallerError, SolverError

    async def solve_and_install(downloads: Path) -> None:
        client = rattler.Client.default_client()
        records = await rattler.solve(
            [_CHANNEL],
            specs,
            gateway=rattler.Gateway(downloads / "index", client=client, show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        say(f"Downloading {len(records)} packages ({megabytes:.0f} MB) into {prefix}")
        await rattler.install(
            records, prefix, downloads / "packages", execute_link_scripts=False, client=client
        )

    wanted = " and ".join(specs)
    say(f"Fetching {wanted} from {_CHANNEL}, this once")
    try:
        with tempfile.TemporaryDirectory(dir=prefix) as downloads:
            asyncio.run(solve_and_install(Path(downloads)))
    except (GatewayError, InstallerError, SolverError) as error:
        raise LocalError(
            f"Cannot fetch {wanted} from {_CHANNEL}: {str(error).strip()}\n"
            "Check the network and the free disk space, or use a server of your own: "
            "DATABASE_URL for PostgreSQL, --model-url for a model."
        ) from error


if __name__ == "__main__":
    run_filler(_install_packages)
