import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from backstay.internal.store.v1 import (
    artifacts_pb2,
    audit_pb2,
    client_sessions_pb2,
    context_pb2,
    delegation_pb2,
    directory_pb2,
    forgetting_pb2,
    metering_pb2,
    releases_pb2,
    schedules_pb2,
    sessions_pb2,
    skills_pb2,
    store_pb2,
    webhooks_pb2,
    workflows_pb2,
)
from backstay.shared.directory import Directory
from backstay.shared.process import run_service
from backstay.shared.rpc.channel import MAX_INTERNAL_MESSAGE_BYTES
from backstay.shared.rpc.server import serve_grpc
from backstay.shared.settings import SessionStoreSettings
from backstay.shared.storage.setup import open_storage
from session_store.artifacts.places import place_of
from session_store.artifacts.servicer import ArtifactStoreServicer
from session_store.audit.log import AuditLog
from session_store.audit.servicer import AuditServicer
from session_store.context import ContextStoreServicer
from session_store.delegation import DelegationStoreServicer
from session_store.directory import DirectoryServicer
from session_store.forgetting.deliveries import delivering
from session_store.forgetting.servicer import ForgettingServicer
from session_store.grants import Grants
from session_store.identities import set_admin_token
from session_store.releases import ReleaseStoreServicer
from session_store.run_events import RunLogServicer
from session_store.sessions.clients import ClientSessionStoreServicer
from session_store.skills import SkillStoreServicer
from session_store.store import StoreServicer
from session_store.usage.service import MeteringServicer


@asynccontextmanager
async def serving(settings: SessionStoreSettings) -> AsyncIterator[None]:
    place = place_of(settings)
    storage = open_storage(settings, "session_store", settings.direct_database_url)
    async with storage as (database, keyring):
        audit_log, grants = AuditLog(database, keyring), Grants(keyring, settings.grant_seconds)
        actors_and_releases = DirectoryServicer(
            settings, database, keyring, audit_log, grants.public_key
        )
        await set_admin_token(audit_log, settings.admin_token.get_secret_value())
        directory = Directory(actors_and_releases)
        async with (
            audit_log.running(),
            StoreServicer(
                settings, database, keyring, directory, audit_log, grants
            ).running() as store,
            ArtifactStoreServicer(
                place, database, keyring, directory, audit_log, settings.artifact_bytes_per_actor
            ).running() as artifacts,
            delivering(database, keyring, [artifacts.erase, store.closer.erase]),
            serve_grpc(
                settings,
                directory,
                {
                    artifacts_pb2.DESCRIPTOR: artifacts,
                    store_pb2.DESCRIPTOR: store,
                    context_pb2.DESCRIPTOR: ContextStoreServicer(database, keyring),
                    forgetting_pb2.DESCRIPTOR: ForgettingServicer(database, audit_log),
                    workflows_pb2.DESCRIPTOR: RunLogServicer(database, keyring),
                    delegation_pb2.DESCRIPTOR: DelegationStoreServicer(database, keyring),
                    sessions_pb2.DESCRIPTOR: store.sessions,
                    client_sessions_pb2.DESCRIPTOR: ClientSessionStoreServicer(database, audit_log),
                    schedules_pb2.DESCRIPTOR: store.schedules,
                    skills_pb2.DESCRIPTOR: SkillStoreServicer(database, keyring, audit_log),
                    webhooks_pb2.DESCRIPTOR: store.webhooks,
                    releases_pb2.DESCRIPTOR: ReleaseStoreServicer(database, keyring, audit_log),
                    directory_pb2.DESCRIPTOR: actors_and_releases,
                    audit_pb2.DESCRIPTOR: AuditServicer(database, keyring, audit_log),
                    metering_pb2.DESCRIPTOR: MeteringServicer(database, audit_log),
                },
                # Its streams never end by themselves, and its callers send again what was cut off.
                grace_seconds=0.2,
                max_message_bytes=MAX_INTERNAL_MESSAGE_BYTES,
            ),
        ):
            yield


sys.exit(run_service("session-store", SessionStoreSettings, serving))
