"""The long form of the fault suite. It exits with 1 if any check fails."""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from tests.faults.checks import violations
from tests.faults.suite import run_suite
from tests.faults.summary import summary

parser = argparse.ArgumentParser("python -m tests.faults", description=__doc__)
parser.add_argument("--seed", type=int, default=1, help="deals the faults and the conversations")
parser.add_argument("--faults", type=int, default=200, help="at least this many (default: 200)")
parser.add_argument("--runs", type=int, default=10_000, help="at least this many (default: 10000)")
options = parser.parse_args()

directory, began = Path(tempfile.mkdtemp(prefix="backstay-faults-")), time.monotonic()
print(f"The logs and the database are in {directory}, and stay if this fails.", file=sys.stderr)
evidence = uvloop.run(run_suite(directory, options.seed, options.faults, options.runs))
found = violations(evidence)
print(f"Seed {options.seed}, {time.monotonic() - began:.0f} seconds.\n\n{summary(evidence, found)}")
for claim, problems in found.items():
    for problem in problems[:5]:
        print(f"FAILED {claim}: {problem}", file=sys.stderr)
if any(found.values()):
    sys.exit(1)
shutil.rmtree(directory)
