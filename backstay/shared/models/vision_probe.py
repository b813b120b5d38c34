"""Shows a deployment a red square. A list of models cannot tell whether one of them can see."""

import asyncio
import re

from backstay.errors import Code
from backstay.shared.models.client import ModelClient
from backstay.shared.models.images import with_images
from backstay.shared.models.probe import Verdict
from backstay.shared.models.replies import AttemptFailed
from backstay.shared.models.requests import REQUEST_TAIL, request_head, user_message
from backstay.shared.release import Deployment

# 64 pixels a side: some servers refuse a tiny image.
_RED_SQUARE = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAIAAAAlC+aJAAAATElEQVR42u3PQQ0AAAgEoNP+"
    "nTWCbzdoQE1+6wgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIHBZShQF/CY4Yrw"
    "AAAABJRU5ErkJggg=="
)
_QUESTION = user_message("What colour is this image? Answer with one English word.")


async def probe_vision(models: ModelClient, deployment: Deployment, seconds: float) -> Verdict:
    head = request_head(deployment, "", (), None)
    body = head + with_images(_QUESTION, [_RED_SQUARE]) + REQUEST_TAIL
    try:
        async with asyncio.timeout(seconds):
            reply = await models.stream(deployment, body, lambda _: None)
    except TimeoutError:
        return Verdict("unknown", f"did not describe a test image within {seconds:g} seconds.")
    except AttemptFailed as failure:
        refused = failure.code == Code.PROVIDER_REJECTED
        mend = "If its model cannot see, remove `vision`." if refused else "See the server's log."
        return Verdict("unready", f"failed on a test image ({failure.code}). {mend}")
    if re.search(r"\bred\b", reply.text, re.IGNORECASE):
        return Verdict("ready", "answers, and named the colour of a test image.")
    return Verdict("unready", "did not name the colour of a test image. It may be ignoring images.")
