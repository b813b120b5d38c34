"""Packages from npm, each set installed once into the cache, and the Node that runs them."""

import hashlib
import os
import subprocess

from backstay.local import LocalError
from backstay.local.programs import cached, node_bin, run_filler, say


def node_modules(*packages):
    """The `node_modules` that holds these, each written `name@version`. Commands are in `.bin`."""
    assert all(each.rfind("@") > 0 for each in packages), "Pin each package's version."
    digest = hashlib.sha256(repr(sorted(packages)).encode()).hexdigest()[:8]
    return cached(f"npm-{digest}", __name__, str(node_bin()), *packages) / "node_modules"


def node_environment(home, **variables):
    """All that a package's command is given: our Node, and an empty `home`."""
    return {"PATH": f"{node_bin()}{os.pathsep}{os.defpath}", "HOME": str(home), **variables}


def _install(directory, node, *packages):
    say(f"Fetching {' and '.join(packages)} from npm, this once")
    options = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund", "--save-exact"]
    done = subprocess.run(
        [f"{node}/npm", "install", "--prefix", directory, *options, *packages],
        env=os.environ | {"PATH": f"{node}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise LocalError(f"Cannot fetch {' and '.join(packages)}: {done.stderr.strip()}")


if __name__ == "__main__":
    run_filler(_install)
