import io

import pytest

from gridconsole.client.freshness import likeness

MIB = b"x" * 1024**2


@pytest.mark.parametrize(
    ("here", "stream", "may_follow", "expected"),
    [
        (b"ab", b"ab", False, "holds"),
        (b"", b"", False, "holds"),
        (b"a", b"ab", False, "begins"),
        (b"ab", b"", False, "differs"),
        (b"ac", b"ab", False, "differs"),
        (b"old ab", b"ab", False, "differs"),
        (b"old ab", b"ab", True, "holds"),
        (MIB + b"all of the rest", MIB + b"cut", False, "capped"),
        (MIB + b"one", MIB + b"two", False, "differs"),
    ],
    ids=range(9),
)
def test_a_file_is_compared_with_its_stream(here, stream, may_follow, expected):
    assert likeness(io.BytesIO(here), io.BytesIO(stream), may_follow=may_follow) == expected
