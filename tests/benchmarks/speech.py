"""What the speech service costs over the same libraries called directly, on as many threads.

The service's time runs from the upload to the downloaded result. Both sides are warm, and take
turns. The direct side calls the service's own thin wrappers of FFmpeg, Silero, Whisper and Piper.
"""

import argparse
import io
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from backstay.local.models import folder_of
from backstay.shared.runtimes.model_names import LocalModel
from backstay.shared.runtimes.speech_settings import FETCHER, SpeechSettings
from speech_service.containers import decode, encode
from speech_service.files import PAUSE_SECONDS
from speech_service.pcm import SPEAKING_RATE, seconds_of
from speech_service.segmenting import Segmenter, silero
from speech_service.sentences import sentences
from speech_service.transcripts import LONGEST_UTTERANCE_SECONDS, Hints, joined
from speech_service.voices import Voice
from speech_service.whisper import Whisper
from tests.speech.support import spoken
from tests.speech.test_files import BATCH, SYNTHESIS, content
from tests.support.mesh import Mesh

TEXT = (
    "The package left our warehouse on Monday, and should reach the city by Friday morning. "
    "If nobody is at home, the driver will leave it with a neighbor. "
    "Please call me back if the address has changed, or if you would rather collect it yourself. "
    "We have also corrected the invoice, which listed one item twice. "
    "Thank you for your patience, and have a pleasant weekend. "
)


class Direct:
    def __init__(self, model):
        self._folder, self._own = folder_of(model), threading.local()
        self._threads = ThreadPoolExecutor(os.cpu_count())
        self._voice = Voice(folder_of(SpeechSettings().voices[0][1]), threads=1)

    def transcribe(self, recording):
        def utterances():
            segmenter = Segmenter(silero(), PAUSE_SECONDS, LONGEST_UTTERANCE_SECONDS)
            for pcm in decode(io.BytesIO(recording), 10**6):
                yield from segmenter.feed(pcm)
            yield from segmenter.finish()

        return joined(self._threads.map(self._hear, utterances()))

    def _hear(self, utterance):
        if not hasattr(self._own, "whisper"):
            self._own.whisper = Whisper(self._folder, threads=1)
        return self._own.whisper.hear(utterance.pcm, Hints(timestamps=True)).text

    def synthesize(self, text):
        return encode(b"".join(map(self._voice.speak, sentences(text))), SPEAKING_RATE, "wav")


class Served:
    def __init__(self, api):
        self._api = api

    def transcribe(self, recording):
        run = self._api.start({"source": self._api.upload(recording)}, BATCH, runtime="speech")
        return run.result()["output"]["text"]

    def synthesize(self, text):
        run = self._api.start({"text": text}, SYNTHESIS, runtime="speech")
        return content(self._api, run.result()["output"]["audio"]).content


def compare(name, works, given, rounds):
    """Gives each side's last result."""
    times, results = ([], []), [None, None]
    for _ in range(1 + rounds):
        for side, work in enumerate(works):
            began = time.perf_counter()
            results[side] = work(given)
            times[side].append(time.perf_counter() - began)
    direct, served = (median(each[1:]) for each in times)
    print(f"{name}: {direct:.2f} s directly, {served:.2f} s served, {served / direct - 1:+.1%}")
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--paragraphs", type=int, default=7, help="each is about 25 seconds")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    direct = Direct(LocalModel(options.model, FETCHER))
    pcm = spoken(TEXT, 1) * options.paragraphs
    recording, seconds = encode(pcm, SPEAKING_RATE, "mp3"), seconds_of(len(pcm), SPEAKING_RATE)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (project := directory / "project").mkdir()
        (project / "backstay.yaml").write_text(f"speech: {{model: {options.model}}}")
        with Mesh(directory, project, BACKSTAY_RUNTIMES="speech") as mesh:
            sides = direct, Served(mesh.admin)
            title = f"transcribing {seconds:.0f} s of MP3 with {options.model}"
            texts = compare(title, [each.transcribe for each in sides], recording, options.rounds)
            print(f"the two transcripts {'agree' if texts[0] == texts[1] else 'DIFFER'}")
            title = f"synthesizing {len(TEXT)} characters"
            compare(title, [each.synthesize for each in sides], TEXT, options.rounds)


if __name__ == "__main__":
    main()
