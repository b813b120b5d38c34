from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from speech_service.pcm import size_of
from speech_service.segmenting import FRAME_BYTES, Segmenter
from speech_service.sentences import LONGEST_SENTENCE, sentences, take_sentences
from speech_service.transcripts import Segment, as_srt, as_vtt


def audio(*stretches):
    """Each frame's bytes are its probability of speech, in percent."""
    return b"".join(bytes([percent]) * FRAME_BYTES * frames for percent, frames in stretches)


def cut(pcm, piece=10**9):
    segmenter = Segmenter(lambda frame: frame[0] / 100, pause_seconds=0.5, longest_seconds=3)
    pieces = (pcm[start : start + piece] for start in range(0, len(pcm), piece))
    return [each for part in pieces for each in segmenter.feed(part)] + segmenter.finish()


@given(
    st.lists(st.tuples(st.sampled_from([0, 40, 90]), st.integers(1, 120)), max_size=12),
    st.integers(333, 9999),
)
def test_utterances_are_the_audios_own_in_order_however_it_arrives(stretches, piece):
    pcm = audio(*stretches)
    utterances = cut(pcm, piece)
    assert utterances == cut(pcm)
    assert [each.number for each in utterances] == list(range(1, len(utterances) + 1))
    assert all(size_of(one.end) <= size_of(other.start) for one, other in pairwise(utterances))
    for each in utterances:
        assert each.pcm == pcm[size_of(each.start) : size_of(each.end)]
        assert each.seconds <= 3


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(3, 80)), max_size=8))
def test_no_speech_is_lost(stretches):
    pcm = b"".join(audio((0, quiet), (90, spoken)) for quiet, spoken in stretches)
    assert sum(each.pcm.count(90) for each in cut(pcm)) == pcm.count(90)


def test_a_pause_ends_an_utterance_and_a_click_is_none():
    pcm = audio((0, 50), (90, 20), (0, 10), (90, 20), (0, 30), (90, 2), (0, 30), (90, 10))
    assert [(round(each.start, 2), round(each.end, 2)) for each in cut(pcm)] == [
        (1.34, 3.46),
        (4.93, 5.5),
    ]


def test_unbroken_speech_is_cut_where_it_is_stillest():
    first, _ = cut(audio((90, 60), (0, 8), (90, 60)))
    assert len(first.pcm) == 64 * FRAME_BYTES


def test_sentences_end_at_stops_but_not_in_numbers_or_titles():
    text = 'Dr. J. Lee paid 3.50. "Really?" 是的。And th'
    assert take_sentences(text) == (["Dr. J. Lee paid 3.50.", '"Really?"', "是的。"], "And th")


@given(st.lists(st.tuples(st.sampled_from(["word ", "x", ". ", ", ", "。"]), st.integers(1, 200))))
def test_sentences_are_short_and_keep_every_letter(parts):
    text = "".join(part * times for part, times in parts)
    found = sentences(text)
    assert all(len(each) <= LONGEST_SENTENCE for each in found)
    assert [*filter(str.isalnum, "".join(found))] == [*filter(str.isalnum, text)]


def test_subtitles_cannot_be_broken_by_their_text():
    segments = [Segment(0.5, 59.9996, "a <b> & c\n\nd --> e"), Segment(3661.25, 3662, "Bye.")]
    assert as_srt([Segment(0, 1, "00:00:01,000 ---> 00:00:02,000")]).count("-->") == 1
    assert as_srt(segments) == (
        "1\n00:00:00,500 --> 00:01:00,000\na <b> & c d -> e\n\n"
        "2\n01:01:01,250 --> 01:01:02,000\nBye.\n\n"
    )
    assert as_vtt(segments) == (
        "WEBVTT\n\n00:00:00.500 --> 00:01:00.000\na &lt;b&gt; &amp; c d --&gt; e\n\n"
        "01:01:01.250 --> 01:01:02.000\nBye.\n\n"
    )
