import stat
import struct
import tracemalloc
from contextlib import suppress
from zipfile import ZIP_BZIP2, ZipInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.shared.limits import MAX_SKILL_BYTES, MAX_SKILL_FILES, MIB
from backstay.shared.skills.archives import unpack
from backstay.shared.skills.packages import BadSkill, read_skill
from tests.sandbox.support import skill_md, zipped

pytestmark = pytest.mark.filterwarnings("ignore:Duplicate name")

SKILL = ("SKILL.md", skill_md())
words = st.text("abcé文", min_size=1, max_size=5)
paths = st.lists(words, min_size=1, max_size=3).map("/".join)


def why(archive):
    with pytest.raises(BadSkill) as refused:
        unpack(archive)
    return str(refused.value)


def patched(archive, offset, layout, value):
    """With one field of its last entry changed in the central directory."""
    changed = bytearray(archive)
    struct.pack_into(layout, changed, archive.rindex(b"PK\1\2") + offset, value)
    return bytes(changed)


@given(
    st.dictionaries(paths.map("{}.md".format), st.binary(max_size=50), max_size=5),
    st.sampled_from(["", "./", "tone/", "skills/tone/"]),
    st.sampled_from("/\\"),
)
def test_a_sound_archive_gives_its_files(files, root, separator):
    files["SKILL.md"] = b"x"
    entries = [((root + path).replace("/", separator), data) for path, data in files.items()]
    junk = [(f"{root}refs/", ""), (f"{root}.env", "KEY=1"), ("__MACOSX/tone/SKILL.md", "")]
    assert unpack(zipped(*junk, *entries)) == files


@given(paths, st.sampled_from(["../{}", "/{}", "{}/../../x", "..\\{}", "C:/{}", "{}//x", "{}\n"]))
def test_a_path_that_escapes_is_refused(path, form):
    assert "escapes" in why(zipped(SKILL, (form.format(path), "")))


@given(paths, st.sampled_from([stat.S_IFLNK, stat.S_IFIFO, stat.S_IFCHR, stat.S_IFBLK]))
def test_a_link_is_refused(path, kind):
    entry = ZipInfo(path)
    entry.external_attr = (kind | 0o777) << 16
    assert "is a link" in why(zipped(SKILL, (entry, "elsewhere")))


@given(paths, st.sampled_from([str, str.upper, "./{}".format, "{}/x".format]))
def test_a_duplicate_is_refused(path, respell):
    assert "twice" in why(zipped(SKILL, (path, "1"), (respell(path).replace("é", "e\u0301"), "2")))


@given(paths, st.sampled_from([0x1, 0x9, 0x41]))
def test_an_encrypted_entry_is_refused(path, flags):
    assert "encrypted" in why(patched(zipped(SKILL, (path, "x")), 8, "<H", flags | 0x800))


@given(st.integers(MAX_SKILL_BYTES, 2**32 - 2))
def test_a_declared_bomb_is_refused(size):
    assert "may have" in why(patched(zipped(SKILL, ("a", "x")), 24, "<I", size))


def test_a_bomb_that_lies_is_not_expanded():
    archive = patched(zipped(SKILL, ("a", bytes(32 * MIB))), 24, "<I", 10)
    tracemalloc.start()
    try:
        assert "damaged" in why(archive)
        assert tracemalloc.get_traced_memory()[1] < MIB
    finally:
        tracemalloc.stop()


def test_other_refusals():
    assert "may have" in why(zipped(SKILL, *((str(n), "") for n in range(MAX_SKILL_FILES))))
    assert "entries" in why(zipped(SKILL, *((f"{n}/", "") for n in range(1000))))
    assert "other than deflate" in why(zipped(SKILL, ("a", "x", ZIP_BZIP2)))
    assert "has 0" in why(zipped(("README.md", "")))
    assert "has 2" in why(zipped(SKILL, ("more/SKILL.md", "")))
    assert "outside" in why(zipped(("tone/SKILL.md", ""), ("other", "")))
    assert "escapes" in why(zipped(SKILL, ("a?b", "")).replace(b"a?b", b"a\0b"))
    assert "not a ZIP" in why(b"text")


@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), min_size=1, max_size=4))
def test_damage_is_a_refusal_or_changes_no_content(changes):
    archive = bytearray(zipped(SKILL, ("refs/a.md", "Some text.")))
    for place, byte in changes:
        archive[place % len(archive)] = byte
    with suppress(BadSkill):
        files = unpack(bytes(archive))
        assert read_skill(files).instructions == "Be brief."
        assert set(files.values()) <= {SKILL[1].encode(), b"Some text."}


def test_a_manifest_is_as_bounded_as_a_header():
    skill = {"SKILL.md": b"---\nname: a\ndescription: b\n---\nDo it."}
    manifest = b'{"requires": {"tools": [%b"shop.refund"]}}'

    assert read_skill(skill | {"skill.json": manifest % b""}).tools == ("shop.refund",)
    with pytest.raises(BadSkill, match="over 16,000 bytes"):
        read_skill(skill | {"skill.json": manifest % (b'"shop.refund",' * 200_000)})
