"""Where Temporal is, and how to reach it. Its SDK is imported only when it is asked for."""

from datetime import timedelta
from importlib.util import find_spec
from typing import TYPE_CHECKING

from backstay.errors import BackstayError, Code
from backstay.shared.settings import CannotStart, TemporalSettings, variable_of

if TYPE_CHECKING:
    from temporalio.client import Client

PATIENCE = timedelta(seconds=5)


class Temporal:
    def __init__(self, settings: TemporalSettings) -> None:
        if find_spec("temporalio") is None:
            raise CannotStart(
                "BACKSTAY_TEMPORAL_ADDRESS is set, and Temporal's SDK is missing. "
                "Install the extra `temporal`."
            )
        self.task_queue = settings.temporal_task_queue
        self._settings = settings
        self._ca, self._certificate, self._key = (
            _read(settings, f"temporal_{name}") for name in ("ca", "certificate", "key")
        )
        if (self._certificate is None) != (self._key is None):
            raise CannotStart(
                "Set both of BACKSTAY_TEMPORAL_CERTIFICATE and BACKSTAY_TEMPORAL_KEY, or neither."
            )

    async def connect(self, **options: object) -> "Client":
        """Raises RUNTIME_UNAVAILABLE. `options` are those of the SDK's `Client.connect`."""
        from temporalio.client import Client, TLSConfig

        settings, api_key = self._settings, self._settings.temporal_api_key
        tls = TLSConfig(self._ca, client_cert=self._certificate, client_private_key=self._key)
        secure = settings.temporal_tls or api_key or self._ca or self._certificate
        try:
            client = await Client.connect(
                settings.temporal_address or "",
                namespace=settings.temporal_namespace,
                api_key=api_key.get_secret_value() if api_key else None,
                tls=tls if secure else False,
                connect_timeout=PATIENCE,
                **options,  # type: ignore[arg-type]
            )
        except RuntimeError as error:
            raise self._unavailable(error) from None
        await self.probe(client)
        return client

    async def probe(self, client: "Client") -> None:
        from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
        from temporalio.service import RPCError

        request = DescribeNamespaceRequest(namespace=client.namespace)
        try:
            await client.workflow_service.describe_namespace(request, timeout=PATIENCE)
        except RPCError as error:
            raise self._unavailable(error) from None

    def _unavailable(self, error: Exception) -> BackstayError:
        message = f"Temporal at {self._settings.temporal_address} cannot be used: {error}"
        return BackstayError(Code.RUNTIME_UNAVAILABLE, message)


def _read(settings: TemporalSettings, name: str) -> bytes | None:
    path = getattr(settings, name)
    try:
        return path.read_bytes() if path else None
    except OSError as error:
        raise CannotStart(f"{variable_of(name)} cannot be read: {error.strerror}.") from None
