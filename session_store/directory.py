"""DirectoryService: the actors, the tenants and the current release."""

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import directory_pb2 as messages
from backstay.shared.ids import not_found
from backstay.shared.settings import SessionStoreSettings
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store import identities
from session_store.audit.log import AuditLog

_READ_RELEASE = "SELECT sealed FROM session_store.releases WHERE digest = $1"


class DirectoryServicer:
    def __init__(
        self,
        settings: SessionStoreSettings,
        database: Database,
        keyring: Keyring,
        audit_log: AuditLog,
        grant_key: bytes,
    ) -> None:
        self._database = database
        self._keyring = keyring
        self._audit_log = audit_log
        self._grant_key = grant_key
        self._issuer = None
        if settings.oidc_issuer or settings.oidc_audience or settings.oidc_jwks_url:
            from session_store.oidc import Issuer  # Its imports are heavy.

            self._issuer = Issuer(settings)

    async def read_directory(
        self, request: messages.ReadDirectoryRequest
    ) -> messages.ReadDirectoryResponse:
        page = await identities.read_page(self._database, request.after_revision)
        page.grant_key = self._grant_key
        return page

    async def write_actor(self, request: messages.WriteActorRequest) -> messages.WriteActorResponse:
        await identities.write_actor(self._audit_log, request)
        return messages.WriteActorResponse()

    async def write_tenant(
        self, request: messages.WriteTenantRequest
    ) -> messages.WriteTenantResponse:
        await identities.write_tenant(self._audit_log, request)
        return messages.WriteTenantResponse()

    async def verify_token(
        self, request: messages.VerifyTokenRequest
    ) -> messages.VerifyTokenResponse:
        if self._issuer is None:
            raise BackstayError(Code.UNAUTHENTICATED, "The bearer token is not valid.")
        return await self._issuer.verify(request.token)

    async def read_release(
        self, request: messages.ReadReleaseRequest
    ) -> messages.ReadReleaseResponse:
        row = await self._database.fetch_row(_READ_RELEASE, request.digest)
        if row is None:
            raise not_found("release")
        release_json = self._keyring.open(row[0], request.digest, "release")
        return messages.ReadReleaseResponse(release_json=release_json)
