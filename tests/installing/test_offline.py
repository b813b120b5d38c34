import os
import subprocess
import sys
from pathlib import Path

import pytest

from backstay.local.programs import install, postgres_bin
from tests.cli.commands import backstay, output
from tests.console.browsing import build
from tests.installing.offline import PROJECT, RUNTIMES
from tests.operations.tools import Cluster
from tests.support.mesh import clean_environment
from tests.support.waiting import eventually

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has network namespaces."),
]


@pytest.mark.timeout(900)
def test_after_set_up_nothing_reaches_beyond_loopback(tmp_path):
    """BACKSTAY_OFFLINE is not set, as a laptop that loses its network would not have it."""
    build()
    output(backstay("models", "pull", PROJECT, **RUNTIMES))
    postgres_bin()  # The first `serve` fetches these two.
    install("bubblewrap", "bubblewrap")
    unshare = ["unshare", "--net"]
    if os.geteuid():
        unshare += ["--user", "--map-current-user", "--keep-caps"]

    done = subprocess.run(
        [*unshare, sys.executable, "-m", "tests.installing.offline", tmp_path],
        cwd=Path(__file__).parents[2],
        env={k: v for k, v in clean_environment().items() if not k.lower().endswith("_proxy")},
        capture_output=True,
        text=True,
        check=False,
    )

    assert output(done).split() == ["tools", "search", "console", "document", "speech"]


def test_serving_fetches_the_sandbox_before_any_code_is_run(new_mesh, tmp_path):
    bare = {"BACKSTAY_CACHE_DIR": tmp_path / "cache", "PATH": tmp_path / "no programs"}
    with (
        Cluster(tmp_path / "cluster") as cluster,
        new_mesh(PROJECT, DATABASE_URL=cluster.url, BACKSTAY_EMBEDDINGS="false", **bare),
    ):
        (mark,) = eventually(lambda: list(tmp_path.glob("cache/*/.complete")), seconds=240)

    assert (mark.parent / "bin" / "bwrap").is_file()
