"""Builds the console whenever a wheel is built."""

import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ConsoleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # With -c the checkout can be imported. pip takes an editable install's off PYTHONPATH.
        code = f"import runpy; runpy.run_path({f'{self.root}/scripts/build-web'!r})"
        subprocess.run([sys.executable, "-c", code], cwd=self.root, check=True)
