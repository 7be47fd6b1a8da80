import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridconsole.formats.indices import common, format_indices, merged, parse_indices, without
from gridconsole.formats.placeholders import escaped, fill

SETS = st.sets(st.integers(0, 40), min_size=1)


def runs_of(indices):
    return merged(range(index, index + 1) for index in indices)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(SETS, SETS)
def test_runs_behave_as_sets_and_are_read_back_as_written(some, others):
    assert parse_indices(format_indices(runs_of(some))) == runs_of(some)
    assert without(runs_of(some), runs_of(others)) == runs_of(some - others)
    assert common(runs_of(some), runs_of(others)) == runs_of(some & others)


def test_indices_are_written_briefly():
    assert format_indices(parse_indices(" 30-39, 0-15:4 ,33")) == "0-12:4,30-39"


@pytest.mark.parametrize("text", ["", "1,,2", "-1", "1-5:0", "a", "0-2147483647", "0-2000000:2"])
def test_bad_indices_are_refused(text):
    with pytest.raises(ValueError):
        parse_indices(text)


def test_placeholders_are_filled_once_and_can_be_escaped():
    values = {"task": 7, "name": "%{task}"}
    assert fill("%{task:3} %{name} %{http_code} 5%", values) == "007 %{task} %{http_code} 5%"
    for text in ("%{task}", "%{%}", "%%{task:2}}", "%{%}{task}"):
        assert fill(escaped(text), values) == text
