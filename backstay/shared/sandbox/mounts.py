"""What a sandbox sees of the file system: the system's programs, and the folders it is given."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

# A path on the host, which has the same name inside, or one with the name that it has there.
Folder = Path | tuple[Path, str]

PYTHON = Path(sys.executable).resolve()  # Every sandbox has it, with the standard library.
WARDEN = "/run/backstay/warden.py"
NOBODY = 65534

_HERE = Path(__file__).parent
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SYSTEM_SETTINGS = ("alternatives", "fonts", "ld.so.cache", "ssl/certs", "ssl/openssl.cnf")
_NAME_SERVICE = ("hosts", "resolv.conf")
# What these name is covered up even where it lies in a folder that is shown, such as /usr/src.
_PRIVATE = ("BACKSTAY_PROJECT", "BACKSTAY_UNWATCHED", "BACKSTAY_ARTIFACTS_DIR")


def mount_options(
    readable: Iterable[Folder],
    writable: Iterable[Folder],
    emptied: Iterable[Path],
    scratch: Iterable[str],
    size: int,
) -> list[str]:
    shown = [("--ro-bind", *_ends(each)) for each in (*_system(), *readable)]
    shown += [("--bind", *_ends(each)) for each in writable]
    private = [Path(os.environ[name]).resolve() for name in _PRIVATE if os.environ.get(name)]
    covered = {
        inside / path.relative_to(host)
        for _, host, inside in shown
        for path in private
        if path.is_relative_to(host) and path.is_dir()
    }.union(emptied)
    mounts = [
        *(
            (Path(each), ["--perms", "1777", "--size", str(size), "--tmpfs", each])
            for each in scratch
        ),
        *((inside, [option, str(host), str(inside)]) for option, host, inside in shown),
        *((each, ["--tmpfs", str(each)]) for each in covered),
    ]
    options = ["--proc", "/proc", "--dev", "/dev"]
    # Outer ones first, since a mount hides what was below it.
    for inside, mount in sorted(mounts, key=lambda each: len(each[0].parts)):
        # Left to itself, bubblewrap makes parents that only root may enter.
        options += ["--perms", "0755", "--dir", str(inside.parent), *mount]
    # These are held in memory, and would be limited by nothing.
    for each in (*covered, "/dev", "/"):
        options += ["--remount-ro", str(each)]
    return options


def name_service() -> list[Path]:
    """What a sandbox with the host's network looks names up by."""
    return [file for name in _NAME_SERVICE if (file := Path("/etc", name)).exists()]


def hand_over(folder: Folder) -> None:
    """Root's sandboxes run as nobody, who must own what they write."""
    host, _ = _ends(folder)
    os.chown(host, NOBODY, NOBODY)
    if host.is_dir():
        for _, folders, files, descriptor in os.fwalk(host):
            for name in folders + files:
                os.chown(name, NOBODY, NOBODY, dir_fd=descriptor, follow_symlinks=False)


def _system() -> Iterator[Folder]:
    paths = (*_SYSTEM, *(f"/etc/{name}" for name in _SYSTEM_SETTINGS))
    yield from filter(Path.exists, map(Path, paths))
    yield Path(sys.base_prefix).resolve()
    yield PYTHON
    yield _HERE / "warden.py", WARDEN
    for name in ("group", "hosts", "passwd"):
        yield _HERE / "etc" / name, f"/etc/{name}"


def _ends(folder: Folder) -> tuple[Path, Path]:
    host, inside = folder if isinstance(folder, tuple) else (folder, folder.absolute())
    return host.resolve(), Path(inside)
