import pytest

from tool_host.watching import fingerprint


def write(file, text=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("backstay.yaml", True),
        ("modules/_helper.py", True),
        ("prompts/chat.md", True),
        ("orders.json", False),
        ("modules/.shop.py", False),
        ("data/cache.py", False),
        ("env/lib/site.py", False),
    ],
)
def test_only_the_projects_own_sources_count(tmp_path, name, counts):
    write(tmp_path / "env/pyvenv.cfg")
    write(tmp_path / "data/mesh.json")
    (tmp_path / "loop").symlink_to(tmp_path)
    before = fingerprint(tmp_path, tmp_path / "data")

    write(tmp_path / name)

    assert (fingerprint(tmp_path, tmp_path / "data") != before) is counts


def test_a_config_maps_swap_counts_though_the_size_stays(tmp_path):
    for version in "12":
        write(tmp_path / f"..{version}/modules/shop.py", version)
        (tmp_path / f"..link{version}").symlink_to(f"..{version}")
    (tmp_path / "..link1").rename(tmp_path / "..data")
    (tmp_path / "modules").symlink_to("..data/modules")
    before = fingerprint(tmp_path, None)

    (tmp_path / "..link2").rename(tmp_path / "..data")

    assert len(before) == 1
    assert fingerprint(tmp_path, None).isdisjoint(before)
