import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def labels(markdown):
    """Of each row of figures, the cells before the first figure."""
    return re.findall(r"^\| (.+?) \| (?:TBD|[\d,.]+ / [\d,.]+) \|", markdown, re.MULTILINE)


@pytest.mark.slow
def test_it_prints_rows_that_the_manual_has():
    options = "--cases prompt stored --runs 1000 --tenants 10 --seconds 0"
    command = [sys.executable, "-m", __package__, *options.split()]

    printed = labels(subprocess.check_output(command, cwd=ROOT, text=True))

    listed = labels((ROOT / "docs/interfaces-speed.md").read_text())
    assert printed == [each for each in listed if each[0] != "`" or "`prompt`" in each]
