"""Issues an execution grant with an authorized append that leaves calls open, or prepares."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from backstay.internal.store.v1.changes_pb2 import Change, Outcome
from backstay.internal.tools.v1.tools_pb2 import Grant
from backstay.shared.grants import PREPARE, prepare_call_id, sign
from backstay.shared.storage.keyring import Keyring
from session_store.ledger.state import Ledger


class Grants:
    def __init__(self, keyring: Keyring, lifetime_seconds: float) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(keyring.derive("execution grants"))
        self._lifetime_seconds = lifetime_seconds
        self.public_key = self._key.public_key().public_bytes_raw()

    def issue(self, ledger: Ledger, changes: list[Change], outcomes: list[Outcome]) -> None:
        granted: list[Outcome] = []
        grants: list[Grant] = []
        for change, outcome in zip(changes, outcomes, strict=True):
            # Only an append that was taken has a sequence.
            if outcome.last_sequence and change.HasField("directory_revision"):
                run = ledger.runs[change.run_id]
                calls, events = run.open_work.calls, change.append.events
                if events and events[-1].HasField("prepare_requested"):
                    calls = {prepare_call_id(run.id): PREPARE}
                if calls:
                    grant = Grant(
                        run_id=run.id,
                        session_id=run.session_id,
                        actor_id=run.actor_id,
                        operation_key=run.operation_key,
                        release_digest=run.release_digest,
                        lease_epoch=change.append.lease_epoch,
                        directory_revision=change.directory_revision,
                        calls=calls,
                        delegation=run.delegation,
                        expires_at=ledger.now.timestamp() + self._lifetime_seconds,
                    )
                    granted.append(outcome)
                    grants.append(grant)
        for outcome, signed in zip(granted, sign(self._key, grants), strict=True):
            outcome.grant = signed
