import io
import select
import socket
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.errors import BackstayError
from speech_service.containers import Resampler, decode, encode
from speech_service.pcm import as_wav, seconds_of

KINDS = ["wav", "mp3", "m4a", "ogg", "webm"]
TONE = (8000 * np.sin(np.arange(48_000) * 2 * np.pi * 440 / 24_000)).astype("<i2").tobytes()
FILES = {kind: encode(TONE, 24_000, kind) for kind in KINDS}


def decoded(content, most_seconds=60):
    return b"".join(decode(io.BytesIO(content), most_seconds))


def pitch(pcm):
    spectrum = np.abs(np.fft.rfft(np.frombuffer(pcm, "<i2")))
    return spectrum.argmax() / seconds_of(len(pcm))


@pytest.mark.parametrize("kind", KINDS)
def test_each_container_keeps_length_and_pitch_and_has_a_limit(kind):
    pcm = decoded(FILES[kind])
    assert seconds_of(len(pcm)) == pytest.approx(2, abs=0.06)
    assert pitch(pcm) == pytest.approx(440, abs=1)
    with pytest.raises(BackstayError, match=r"PAYLOAD_TOO_LARGE.*limit of 1.5 seconds"):
        decoded(FILES[kind], 1.5)


@pytest.mark.parametrize("kind", ["wav", "mp3", "ogg", "webm"])
def test_a_recording_that_breaks_off_is_decoded_as_far_as_it_goes(kind):
    whole = FILES[kind]
    for size in range(len(whole) * 3 // 4, len(whole), len(whole) // 97):
        assert seconds_of(len(decoded(whole[:size]))) > 0.9


def test_a_recording_may_change_its_rate_midway():
    first, second = FILES["mp3"], encode(TONE, 48_000, "mp3")
    frames = second[second.index(b"\xff\xfb") :]
    assert seconds_of(len(decoded(first + frames))) == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"%PDF-1.7\n" * 99, "is not WAV, MP3"),
        (as_wav(b""), "holds no audio"),
        (FILES["m4a"][:2000], "header is damaged"),
        (FILES["m4a"][:999] + b"\xa5" * 5000 + FILES["m4a"][5999:], "is damaged, encrypted"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(BackstayError, match=f"AUDIO_UNREADABLE.*{cause}"):
        decoded(content)


@given(st.sampled_from(KINDS), st.integers(0, 700), st.binary(min_size=1, max_size=8))
def test_a_damaged_header_raises_nothing_else(kind, place, damage):
    content = FILES[kind][:place] + damage + FILES[kind][place + len(damage) :]
    with suppress(BackstayError):
        assert decoded(content)


def test_playlists_are_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp3").write_bytes(FILES["mp3"])
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.mp3"
        for target in ("other.mp3", url):
            for name, playlist in {
                "list.ffconcat": f"ffconcat version 1.0\nfile {target}\n",
                "list.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{target}\n",
            }.items():
                (tmp_path / name).write_text(playlist)
                with (
                    (tmp_path / name).open("rb") as file,
                    pytest.raises(BackstayError, match="not WAV"),
                ):
                    list(decode(file, 60))
        assert not select.select([server], [], [], 0)[0]


def test_a_stream_is_resampled_in_pieces_of_any_size():
    resampler = Resampler(24_000)
    pcm = b"".join(resampler.feed(TONE[start : start + 777]) for start in range(0, len(TONE), 777))
    assert seconds_of(len(pcm)) == pytest.approx(2, abs=0.01)
    assert pitch(pcm) == pytest.approx(440, abs=1)
