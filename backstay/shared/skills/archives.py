"""Reads an uploaded ZIP in memory. Nothing of it is ever written to a disk."""

import stat
import unicodedata
from io import BytesIO
from pathlib import PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from backstay.shared.file_names import PATH_RULE, is_plain_path
from backstay.shared.limits import MAX_SKILL_FILES
from backstay.shared.skills.packages import SKILL_FILE, BadSkill, is_junk, require_small

_ENCRYPTED = 0x41  # Of an entry's flags: the old way, or the strong one.
_MOST_ENTRIES = 4 * MAX_SKILL_FILES  # Folders and macOS's shadows are entries too.


def unpack(content: bytes) -> dict[str, bytes]:
    """The files by their paths from the folder that has SKILL.md."""
    try:
        with ZipFile(BytesIO(content)) as archive:
            entries = _files_among(archive.infolist())
            require_small(len(entries), sum(each.file_size for each in entries.values()))
            root = _root_of(list(entries))
            return {path.removeprefix(root): _read(archive, each) for path, each in entries.items()}
    except BadSkill:
        raise
    except Exception:  # A broken archive makes zipfile raise almost anything.
        raise _refused("It is not a ZIP archive, or is damaged.") from None


def _files_among(entries: list[ZipInfo]) -> dict[str, ZipInfo]:
    if len(entries) > _MOST_ENTRIES:
        raise _refused(f"It has over {_MOST_ENTRIES:,} entries.")
    files: dict[str, ZipInfo] = {}
    taken: set[str] = set()
    for number, entry in enumerate(entries, 1):
        # As it was written: `filename` ends at a NUL. Windows PowerShell parts with backslashes.
        written = entry.orig_filename.replace("\\", "/")
        path = written.removeprefix("./").removesuffix("/")
        if written == "./":
            continue
        if not is_plain_path(path):
            raise _refused(f"The path of entry {number} escapes, or is not {PATH_RULE}.")
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise _refused(f"{path} is a link or a special file.")
        if entry.flag_bits & _ENCRYPTED:
            raise _refused(f"{path} is encrypted.")
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # Others expand without a bound.
            raise _refused(f"{path} is compressed with something other than deflate.")
        if not written.endswith("/") and not is_junk(path):
            if _folded(path) in taken:
                raise _refused(f"{path} is there twice.")
            taken.add(_folded(path))
            files[path] = entry
    for path in files:
        if any(str(folder) in taken for folder in PurePosixPath(_folded(path)).parents):
            raise _refused(f"A folder of {path} is there twice: it is also a file.")
    return files


def _root_of(paths: list[str]) -> str:
    found = [path for path in paths if PurePosixPath(path).name == SKILL_FILE]
    if len(found) != 1:
        raise _refused(f"It must have one {SKILL_FILE}, and has {len(found)}.")
    root = found[0].removesuffix(SKILL_FILE)
    if stray := next((path for path in paths if not path.startswith(root)), None):
        raise _refused(f"{stray} is outside the folder that has {SKILL_FILE}.")
    return root


def _read(archive: ZipFile, entry: ZipInfo) -> bytes:
    with archive.open(entry) as file:
        # With no size, all would be inflated before the one declared is applied.
        return file.read(entry.file_size + 1)


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path.casefold())


def _refused(why: str) -> BadSkill:
    return BadSkill(why, file="")
