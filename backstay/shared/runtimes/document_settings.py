"""The `documents` section of `backstay.yaml`, as a release stores it. New fields need defaults."""

from msgspec import Struct

from backstay.shared.runtimes.model_names import LocalModel


class DocumentSettings(Struct, frozen=True, kw_only=True):
    @property
    def local_models(self) -> tuple[LocalModel, ...]:
        """What `backstay models pull` fetches."""
        return ()
