import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridconsole.formats.text import as_displayed, inert
from gridconsole.formats.variables import format_variables, parse_variables


def test_colours_and_window_titles_are_dropped():
    assert inert("\x1b[31mred\x1b[0m \x1b]0;title\x07[bold]\n") == "red [bold]\n"


@given(st.binary())
def test_no_output_keeps_a_control_character(data):
    assert not {each for each in as_displayed(b"\x1b" + data) if each < " " or "\x7f" <= each <= "\x9f"} - {"\t", "\n"}


def test_a_progress_line_shows_its_last_state():
    assert as_displayed(b"10%\r50%\r100%\r\ndone\n") == "100%\ndone\n"


@pytest.mark.parametrize(
    "typed", ["A=1\nB=x y", '\ufeffexport A=1\r\n\r\n# note\r\nB="x y"\r\n', "  A = 1 \nB='x y'\n\n"]
)
def test_variables_as_people_paste_them(typed):
    assert parse_variables(typed) == {"A": "1", "B": "x y"}


def test_a_bad_line_of_variables_is_named():
    with pytest.raises(ValueError, match="line 2"):
        parse_variables("A=1\nnonsense")


@given(st.dictionaries(st.from_regex(r"[A-Z_][A-Z0-9_]*", fullmatch=True), st.text()))
def test_variables_read_back(variables):
    assert parse_variables(format_variables(variables)) == variables


def test_a_comment_after_a_variable_is_not_part_of_it():
    typed = 'RATE=0.1  # checked\rNAME="a # b" # why\rCOLOUR=#fff\rEMPTY= # none'
    assert parse_variables(typed) == {"RATE": "0.1", "NAME": "a # b", "COLOUR": "#fff", "EMPTY": ""}
    assert parse_variables(format_variables({"A": "x #y"})) == {"A": "x #y"}
