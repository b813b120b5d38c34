"""Which failures of an attempt are known to have used nothing."""

import socket

import pytest

from backstay.internal.store.v1.log_pb2 import AttemptFacts
from backstay.shared.models import AttemptFailed, ModelClient
from backstay.shared.release import Deployment


@pytest.mark.parametrize("accepts", [True, False])
async def test_silence_counts_only_once_the_connection_is_made(accepts):
    facts = AttemptFacts()
    with socket.create_server(("127.0.0.1", 0), backlog=0) as silent, socket.socket() as filler:
        if not accepts:  # Linux leaves whoever comes after a full backlog waiting.
            filler.connect(silent.getsockname())
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        deployment = Deployment(name="d", endpoint=endpoint, model="m", first_token_seconds=2)
        async with ModelClient() as client:
            with pytest.raises(AttemptFailed):
                await client.stream(deployment, b"{}", print, facts)

    assert facts.unserved != accepts
