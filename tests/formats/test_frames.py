import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridconsole.formats.frames import Replies

frames = st.tuples(st.sampled_from(["ready", "ok", "error"]), st.binary(max_size=200))


@given(st.lists(frames), st.sampled_from([b"\n", b"\r\n", b" \n"]), st.sampled_from([b"", b"\n"]), st.integers(1, 99))
def test_frames_come_whole_however_they_are_cut_and_spaced(sent, line_end, between, piece):
    written = b"".join(b"%s %d" % (word.encode(), len(data)) + line_end + data + between for word, data in sent)
    replies = Replies(200)
    assert [frame for at in range(0, len(written), piece) for frame in replies.feed(written[at : at + piece])] == sent


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (b"Loading\n", "it printed 'Loading' where a frame"),
        (b"ok\n", "it printed 'ok' where"),
        (b"ok -1\n", "it printed 'ok -1' where"),
        (b"ok 2\nhello\n", "it printed 'llo' where"),
        (b"\xff" * 81, "where a frame"),
        (b"ok 2000\n", "its answer has 2,000 bytes, and the most is"),
    ],
)
def test_anything_else_is_named_at_once(written, cause):
    with pytest.raises(ValueError, match=cause):
        list(Replies(1024).feed(written))
