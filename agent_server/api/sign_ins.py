"""SignInService. Sign-ins are in the directory, so they are judged as fast as keys are."""

import secrets
import time

from google.protobuf.timestamp_pb2 import Timestamp

from agent_server.api.administration import Administration, copy_of
from backstay.agent.v1 import sign_ins_pb2 as messages
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.directory_pb2 import ActorRecord, SignInRecord
from backstay.shared.audit import action
from backstay.shared.bound_tokens import BoundTokens
from backstay.shared.credential import Credential
from backstay.shared.guard import Actor, Guard
from backstay.shared.ids import new_id, token_hash
from backstay.shared.limits import MAX_SIGN_INS_PER_ACTOR, SIGN_IN_LINK_SECONDS, SIGN_IN_SECONDS


class SignInServicer:
    def __init__(self, administration: Administration, service_token: str) -> None:
        self._write = administration.write
        self._tokens = BoundTokens(service_token)

    async def create_sign_in(
        self, _: messages.CreateSignInRequest, caller: Actor
    ) -> messages.CreateSignInResponse:
        token = f"bss_{secrets.token_urlsafe(48)}"  # A browser keeps it in two halves.
        made = await self._add(caller, token_hash(token), is_link=False)
        return messages.CreateSignInResponse(token=token, expires_at=_moment(made.expires_at))

    async def create_sign_in_link(
        self, _: messages.CreateSignInLinkRequest, caller: Actor
    ) -> messages.CreateSignInLinkResponse:
        made = await self._add(caller, secrets.token_bytes(32), is_link=True)
        link = Credential(made.token_hash, expires_at=made.expires_at)
        token, expires_at = self._tokens.make(link, ["CreateSignIn"], SIGN_IN_LINK_SECONDS)
        return messages.CreateSignInLinkResponse(token=token, expires_at=_moment(expires_at))

    async def delete_sign_in(
        self, _: messages.DeleteSignInRequest, caller: Actor
    ) -> messages.DeleteSignInResponse:
        def end(guard: Guard) -> tuple[ActorRecord, Action]:
            record = copy_of(guard.roster.actors[caller.id])
            if not (own := _presented(record, caller)):
                return record, Action()  # Unchanged, so nothing is written.
            record.sign_ins.remove(own)
            return record, action(caller, "sign-in.delete", caller.id, signInId=own.sign_in_id)

        await self._write(caller, None, end)
        return messages.DeleteSignInResponse()

    async def _add(self, caller: Actor, hashed: bytes, *, is_link: bool) -> SignInRecord:
        def add(guard: Guard) -> tuple[ActorRecord, Action]:
            record = copy_of(guard.roster.actors[caller.id])
            own = _presented(record, caller)
            if own and not own.is_link:
                message = "A sign-in makes no other. Use an API key or an OIDC token."
                raise BackstayError(Code.FORBIDDEN, message)
            made = SignInRecord.FromString((own or _new(guard, caller)).SerializeToString())
            made.token_hash, made.is_link = hashed, is_link
            kept = [
                each
                for each in record.sign_ins
                if each != own and guard.roster.holder_of(Credential(each.token_hash))
            ]
            del record.sign_ins[:]
            record.sign_ins.extend([*kept, made][-MAX_SIGN_INS_PER_ACTOR:])
            name = "sign-in-link.create" if is_link else "sign-in.create"
            return record, action(caller, name, caller.id, signInId=made.sign_in_id)

        return (await self._write(caller, None, add)).sign_ins[-1]


def _presented(record: ActorRecord, caller: Actor) -> SignInRecord | None:
    hashed = caller.credential.token_hash
    return next((each for each in record.sign_ins if each.token_hash == hashed), None)


def _new(guard: Guard, caller: Actor) -> SignInRecord:
    maker = caller.credential
    return SignInRecord(
        sign_in_id=new_id(),
        expires_at=min(time.time() + SIGN_IN_SECONDS, guard.roster.expiry_of(maker)),
        key_hash=b"" if maker.subject else maker.token_hash,
        subject=maker.subject,
    )


def _moment(seconds: float) -> Timestamp:
    return Timestamp(seconds=int(seconds))
