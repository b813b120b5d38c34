"""The one way to name a local model. `backstay.local.models` finds its folder."""

from msgspec import Struct


class LocalModel(Struct, frozen=True):
    # On huggingface.co, or else the absolute path of a folder.
    name: str
    # The module that `programs.cached` runs, with a folder to fill and the name.
    fetcher: str

    @property
    def is_folder(self) -> bool:
        return self.name.startswith("/")

    @property
    def label(self) -> str:
        """For usage records, which show no path."""
        return self.name.rpartition("/")[2] if self.is_folder else self.name
