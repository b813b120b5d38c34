import os
import tempfile

from backstay.shared.scratch import locked_folder, remove_abandoned, scratch_folder


def test_only_a_folder_that_nobody_holds_is_swept(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    abandoned, lock = locked_folder("run")
    (abandoned / "source").touch()
    os.close(lock)

    with scratch_folder() as held:
        remove_abandoned("run")
        assert list(tmp_path.iterdir()) == [held]

    assert list(tmp_path.iterdir()) == []
