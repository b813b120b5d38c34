"""The operations that take or make a whole file."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec

from backstay.errors import BackstayError, Code
from backstay.shared.runtimes.speech_settings import MEDIA_TYPES
from backstay.shared.runtimes.task import Task, progress
from backstay.shared.tasks import together
from speech_service.means import Means
from speech_service.pcm import SPEAKING_RATE, seconds_of, size_of
from speech_service.recognizer import Recognizer
from speech_service.segmenting import Segmenter, Utterance, silero
from speech_service.synthesizer import Synthesizer
from speech_service.transcripts import (
    LONGEST_UTTERANCE_SECONDS,
    Heard,
    Hints,
    as_srt,
    as_vtt,
    joined,
)

# A short utterance costs Whisper as much as a long one, so only a long pause ends one.
PAUSE_SECONDS = 3
_READ_BYTES = size_of(10)


async def transcribe(means: Means, task: Task) -> None:
    _, source = await task.source()
    audio, most = task.folder / "audio", task.run.release.speech.max_audio_seconds
    await means.runtime.pool.run("speech_service.work:decode_file", source, audio, most)
    seconds = seconds_of(audio.stat().st_size)
    parts = await _hear_all(means, task, audio, seconds)

    segments = [segment for part in parts for segment in part.segments]
    languages = Counter(part.language for part in parts for _ in part.segments)
    output = {
        "text": joined(segment.text for segment in segments),
        "language": max(languages, key=languages.__getitem__, default=""),
        "seconds": round(seconds, 3),
        "segments": segments,
    }
    output["srt"], output["vtt"] = await asyncio.gather(
        task.write("transcript.srt", "application/x-subrip", as_srt(segments).encode()),
        task.write("transcript.vtt", "text/vtt", as_vtt(segments).encode()),
    )
    await task.complete(output, progress("seconds", round(seconds), round(seconds)))


async def _hear_all(means: Means, task: Task, audio: Path, seconds: float) -> list[Heard]:
    """Several utterances are heard at once, and saved in order. A successor cuts the same ones."""
    parts = [msgspec.json.decode(content, type=Heard) async for _, content in task.saved()]
    recognizer, hints = Recognizer(means, task), Hints.of(task.input, timestamps=True)
    utterances, turn, saved = _utterances(audio, len(parts)), asyncio.Lock(), asyncio.Condition()

    async def hear() -> None:
        while True:
            async with turn:
                if (utterance := await anext(utterances, None)) is None:
                    return
            await save(utterance, await recognizer.hear(utterance, hints))

    async def save(utterance: Utterance, heard: Heard) -> None:
        async with saved:
            await saved.wait_for(lambda: len(parts) == utterance.number - 1)
            done = progress("seconds", int(utterance.end), round(seconds))
            await task.save(str(utterance.number), msgspec.json.encode(heard), done)
            parts.append(heard)
            saved.notify_all()

    # One more than there are workers, so that none idles while a part waits to be saved.
    await together(*(hear() for _ in range(means.runtime.pool.size + 1)))
    return parts


async def _utterances(audio: Path, after: int) -> AsyncIterator[Utterance]:
    segmenter = Segmenter(await asyncio.to_thread(silero), PAUSE_SECONDS, LONGEST_UTTERANCE_SECONDS)
    with audio.open("rb") as file:
        while True:
            pcm = await asyncio.to_thread(file.read, _READ_BYTES)
            found = await asyncio.to_thread(segmenter.feed, pcm) if pcm else segmenter.finish()
            for utterance in found:
                if utterance.number > after:
                    yield utterance
            if not pcm:
                return


async def synthesize(means: Means, task: Task) -> None:
    audio, encoded = task.folder / "audio", task.folder / "encoded"
    with audio.open("wb") as file:
        async for pcm in Synthesizer(means, task).speak(task.input["text"]):
            await asyncio.to_thread(file.write, pcm)
    if not (size := audio.stat().st_size):
        raise BackstayError(Code.INVALID_INPUT, "`text` has no word to say.")
    kind = task.input.get("format", "wav")
    await means.runtime.pool.run("speech_service.work:encode_file", audio, encoded, kind)
    made = await task.write(f"speech.{kind}", MEDIA_TYPES[kind], encoded)
    await task.complete({"audio": made, "seconds": round(seconds_of(size, SPEAKING_RATE), 3)})
