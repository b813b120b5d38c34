"""Audio files, read and written by FFmpeg. Only workers read, since the bytes are a caller's."""

import io
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import av

from backstay.errors import BackstayError, Code
from speech_service.pcm import HEARING_RATE, SAMPLE_BYTES, seconds_of

# The demuxers that follow playlists are not among these, and no protocol has this name: FFmpeg
# can open nothing but the bytes that it is handed.
_CONFINED = {"format_whitelist": "wav,mp3,mov,ogg,matroska", "protocol_whitelist": "none"}
_ENCODERS = {
    "wav": ("wav", "pcm_s16le"),
    "mp3": ("mp3", "libmp3lame"),
    "m4a": ("ipod", "aac"),
    "ogg": ("ogg", "libopus"),
    "webm": ("webm", "libopus"),
}
_ENCODED_AT_ONCE = 64 * 1024


def decode(file: BinaryIO, most_seconds: float, rate: int = HEARING_RATE) -> Iterator[bytes]:
    """The first audio track, as PCM. The content decides what it is."""
    if not file.read(1):
        raise _unreadable("is empty")
    file.seek(0)
    try:
        container = av.open(_Nameless(file), "r", options=_CONFINED, metadata_errors="ignore")
    except av.FFmpegError:
        raise _unreadable("is not WAV, MP3, M4A, Ogg or WebM, or its header is damaged") from None
    with container:
        if not container.streams.audio:
            raise _unreadable("has no audio track")
        # Without an index, an MP3's length is only guessed from its first frames.
        if container.format.name != "mp3":
            _require_within((container.duration or 0) / av.time_base - 1, most_seconds)
        size = 0
        try:
            for pcm in _resampled(_frames(container), rate):
                size += len(pcm)
                _require_within(seconds_of(size, rate), most_seconds)
                yield pcm
        except (av.FFmpegError, ValueError):
            where = f"{seconds_of(size, rate):.1f} seconds in"
            raise _unreadable(f"is damaged, encrypted or of an unknown codec, {where}") from None
        if not size:
            raise _unreadable("holds no audio")


def encode(pcm: bytes, rate: int, kind: str) -> bytes:
    muxer, codec = _ENCODERS[kind]
    with av.open(file := io.BytesIO(), "w", format=muxer) as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        for start in range(0, len(pcm), _ENCODED_AT_ONCE):
            frame = _frame(pcm[start : start + _ENCODED_AT_ONCE], rate)
            frame.pts = start // SAMPLE_BYTES
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file.getvalue()


def resample(pcm: bytes, rate: int, to: int) -> bytes:
    return b"".join(_resampled([_frame(pcm, rate)], to)) if pcm else b""


class Resampler:
    """For PCM that arrives in pieces of any size."""

    def __init__(self, rate: int, to: int = HEARING_RATE) -> None:
        self._rate = rate
        self._resampler = av.AudioResampler("s16", "mono", to)
        self._odd = b""

    def feed(self, pcm: bytes) -> bytes:
        pcm = self._odd + pcm
        whole = len(pcm) - len(pcm) % SAMPLE_BYTES
        self._odd = pcm[whole:]
        return _bytes(self._resampler.resample(_frame(pcm[:whole], self._rate))) if whole else b""


class _Nameless:
    """FFmpeg would take the end of a file's name as a hint of its format."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.seek, self.tell = file.read, file.seek, file.tell


def _frames(container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    """Sound files have the odd bad packet, such as a last one that was cut short."""
    bad = 0
    for count, packet in enumerate(container.demux(container.streams.audio[0])):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if (bad := bad + 1) > 2 + count // 1000:
                raise


def _resampled(frames: Iterable[av.AudioFrame], to: int) -> Iterator[bytes]:
    resampler, shape = av.AudioResampler("s16", "mono", to), None
    for frame in frames:
        # Joined recordings change their rate or channels midway.
        if shape != (shape := (frame.format.name, frame.layout.name, frame.rate)):
            yield _bytes(resampler.resample(None))
            resampler = av.AudioResampler("s16", "mono", to)
        yield _bytes(resampler.resample(frame))
    yield _bytes(resampler.resample(None))


def _frame(pcm: bytes, rate: int) -> av.AudioFrame:
    frame = av.AudioFrame("s16", "mono", len(pcm) // SAMPLE_BYTES)
    frame.planes[0].update(pcm)
    frame.rate = rate
    return frame


def _bytes(frames: list[av.AudioFrame]) -> bytes:
    return b"".join(memoryview(each.planes[0])[: each.samples * SAMPLE_BYTES] for each in frames)


def _require_within(seconds: float, most_seconds: float) -> None:
    if seconds > most_seconds:
        message = f"The audio is longer than the limit of {most_seconds:g} seconds."
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)


def _unreadable(predicate: str) -> BackstayError:
    return BackstayError(Code.AUDIO_UNREADABLE, f"The file {predicate}.")
