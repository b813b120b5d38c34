"""Speech from Piper, which shares nothing with the Whisper that hears it, and the sockets."""

import json
import re
from contextlib import contextmanager
from functools import cache

from websockets.sync.client import connect

from backstay.local.models import folder_of
from backstay.shared.runtimes.model_names import LocalModel
from backstay.shared.runtimes.speech_settings import FETCHER, SpeechSettings
from speech_service.pcm import SPEAKING_RATE, size_of
from tests.support.api import Run, answer

TINY = LocalModel("openai/whisper-tiny", FETCHER)
PARCEL, CALL = "The package will arrive on Friday morning.", "Please call me back today."


@cache
def _voice():
    from speech_service.voices import Voice

    voice = Voice(folder_of(SpeechSettings().voices[0][1]), threads=1)
    voice._voice.config.noise_scale = voice._voice.config.noise_w_scale = 0  # The same each time.
    return voice


@cache
def spoken(*parts):
    """PCM at the speaking rate. A number is that many seconds of silence."""
    return b"".join(
        _voice().speak(part) if isinstance(part, str) else bytes(size_of(part, SPEAKING_RATE))
        for part in parts
    )


def words(text):
    return re.findall(r"\w+", text.lower())


class Socket:
    def __init__(self, connection):
        self.connection = connection
        self.seen = []

    def send(self, kind, **fields):
        self.connection.send(json.dumps({"type": kind, **fields}))

    def say(self, *parts):
        pcm = spoken(*parts)
        for start in range(0, len(pcm), 4801):
            self.connection.send(pcm[start : start + 4801])

    def until(self, kind):
        while True:
            frame = self.connection.recv(timeout=120)
            event = {"type": "audio", "pcm": frame} if type(frame) is bytes else json.loads(frame)
            self.seen.append(event)
            if event["type"] == kind:
                return event
            assert event["type"] != "error", event

    def all(self, kind):
        return [event for event in self.seen if event["type"] == kind]


@contextmanager
def socket_to(api, name):
    url = f"{api.base_url.copy_with(scheme='ws')}/api/speech/{name}"
    headers = {"Authorization": f"Bearer {api.token}"}
    with connect(url, proxy=None, additional_headers=headers) as connection:
        yield Socket(connection)


@contextmanager
def stream(api, name, **start):
    """A socket that has started its `run`."""
    if name != "synthesize":
        start = {"sampleRate": SPEAKING_RATE, "language": "en"} | start
    with socket_to(api, name) as socket:
        socket.send("start", **start)
        path = f"/api/speech/runs/{socket.until('stream.started')['runId']}"
        socket.run = Run(api, answer(api.get(path)) | {"eventsUrl": path})
        yield socket
