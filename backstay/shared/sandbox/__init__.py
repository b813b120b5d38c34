"""Runs a program that is not trusted, under bubblewrap. `docs/sandbox.md` says what holds."""

from backstay.shared.sandbox.mounts import PYTHON, Folder
from backstay.shared.sandbox.process import Bridge, Limits, Sandboxed, start, why_unavailable

__all__ = ["PYTHON", "Bridge", "Folder", "Limits", "Sandboxed", "start", "why_unavailable"]
