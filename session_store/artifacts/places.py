"""Where the encrypted parts are kept, as `<artifact id>/<index>`.

Each part is an object of its own. A multipart upload would tie a transfer to one replica, and
after a crash leave bytes behind that no listing shows.
"""

import asyncio
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from backstay.errors import BackstayError, Code
from backstay.shared.logs import log
from backstay.shared.settings import CannotStart, SessionStoreSettings, variable_of


class Place(Protocol):
    async def write(self, artifact_id: str, index: int, sealed: bytes) -> None: ...

    async def read(self, artifact_id: str, index: int) -> bytes | None:
        """None if there is no such part."""

    async def remove(self, artifact_id: str) -> None: ...


def place_of(settings: SessionStoreSettings) -> Place | None:
    if settings.artifacts_dir and settings.artifacts_bucket:
        raise CannotStart("Set BACKSTAY_ARTIFACTS_DIR or BACKSTAY_ARTIFACTS_BUCKET, not both.")
    if settings.artifacts_bucket:
        return Bucket(settings)
    return Folder(settings.artifacts_dir) if settings.artifacts_dir else None


@contextmanager
def _as_outage(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        # A bucket's error quotes its answer, which may quote the key id and the signature.
        cause = getattr(error, "strerror", None) or type(error).__name__
        log.warning("artifact storage failed", extra={"cause": cause})
        message = "The storage for artifacts failed. The session store's log says why."
        raise BackstayError(Code.RUNTIME_UNAVAILABLE, message) from None


class Folder:
    """Written by hand, because obstore's local store does not wait for the disk."""

    def __init__(self, root: Path) -> None:
        self._root = root
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise CannotStart(f"Cannot use BACKSTAY_ARTIFACTS_DIR: {error}") from None

    async def write(self, artifact_id: str, index: int, sealed: bytes) -> None:
        with _as_outage(OSError):
            await asyncio.to_thread(self._write, self._root / artifact_id, index, sealed)

    async def read(self, artifact_id: str, index: int) -> bytes | None:
        with _as_outage(OSError), suppress(FileNotFoundError):
            return await asyncio.to_thread((self._root / artifact_id / str(index)).read_bytes)
        return None

    async def remove(self, artifact_id: str) -> None:
        with _as_outage(OSError), suppress(FileNotFoundError):
            await asyncio.to_thread(shutil.rmtree, self._root / artifact_id)

    def _write(self, folder: Path, index: int, sealed: bytes) -> None:
        # A replica that was given up on may still be writing the same part.
        draft = folder / f"{uuid.uuid4()}.new"
        folder.mkdir(exist_ok=True)
        draft.write_bytes(sealed)
        _flush(draft)
        draft.replace(folder / str(index))
        _flush(folder)
        if index == 0:
            _flush(self._root)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Bucket:
    def __init__(self, settings: SessionStoreSettings) -> None:
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        key_id, secret = settings.artifacts_access_key_id, settings.artifacts_secret_access_key
        if not (key_id and secret):  # Without them, obstore would ask a metadata service.
            names = map(variable_of, ("artifacts_access_key_id", "artifacts_secret_access_key"))
            raise CannotStart(f"BACKSTAY_ARTIFACTS_BUCKET needs {' and '.join(names)}.")
        # It would mix in whatever is meant for other programs, such as a session token.
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        bucket, _, prefix = str(settings.artifacts_bucket).partition("/")
        region = settings.artifacts_region
        endpoint = str(settings.artifacts_endpoint or f"https://s3.{region}.amazonaws.com")
        self._failures = (BaseError, OSError)
        self._store = S3Store(
            bucket,
            prefix=prefix.strip("/") or None,
            endpoint=endpoint.rstrip("/"),
            region=region,
            access_key_id=key_id.get_secret_value(),
            secret_access_key=secret.get_secret_value(),
            disable_bulk_delete=True,  # Not every server has it.
            client_options={"allow_http": endpoint.startswith("http:"), "timeout": "20s"},
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=5)},
        )

    async def write(self, artifact_id: str, index: int, sealed: bytes) -> None:
        with _as_outage(*self._failures):
            await self._store.put_async(f"{artifact_id}/{index}", sealed, use_multipart=False)

    async def read(self, artifact_id: str, index: int) -> bytes | None:
        with _as_outage(*self._failures), suppress(FileNotFoundError):
            found = await self._store.get_async(f"{artifact_id}/{index}")
            return bytes(await found.bytes_async())
        return None

    async def remove(self, artifact_id: str) -> None:
        with _as_outage(*self._failures):
            async for parts in self._store.list_async(f"{artifact_id}/"):
                await self._store.delete_async([part["path"] for part in parts])
