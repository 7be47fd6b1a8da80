import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridconsole.classad import ERROR, ExpressionError, is_attribute_name, parse


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("", 1, "empty"),
        ("a (b", 5, "expected ) to close the ( at column 3"),
        ("(a > 1))", 8, "closes nothing"),
        ("a &&", 5, "expected a value at the end"),
        ("(a) (b)", 5, "expected an operator"),
        ("a ? b", 6, "expected : to go with the ? at column 3"),
        ('OpSys = "LINUX"', 7, "write =="),
        ("(Cpus = 1)", 7, "write =="),
        ("a and b", 3, "write && instead of and"),
        ("a OR b", 3, "write || instead of OR"),
        ("not a", 1, "write ! instead of not"),
        ("a <> 1", 3, "write != instead of <>"),
        ("a => 1", 3, "write >= instead of =>"),
        ("a === 1", 3, "write =?= instead of ==="),
        ("a !== 1", 3, "write =!= instead of !=="),
        ("OpSys == \u201cLINUX\u201d", 10, "straight double quotes"),
        ("OpSys == 'LINUX", 10, "double quotes"),
        ('OpSys == "LINUX', 10, "no closing"),
        ("Memory > 4G", 10, "4 * 1024"),
        ("Memory > 512 MiB", 10, "in MiB"),
        ("Idle > 2h", 8, "2 * 3600"),
        ("Version > 1.2.3", 11, "as a string"),
        ("Memory > 1,000", 10, "without commas"),
        ("member(a, [1, 2])", 12, "braces"),
        ("$(Cpus) > 1", 1, "macros"),
        ("9" * 5000, 1, "64 bits"),
        ('"a\0"', 3, "not allowed"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_error_points_at_the_slip_and_names_it(text, column, words):
    with pytest.raises(ExpressionError) as raised:
        parse(text)
    assert raised.value.column == column
    assert words in raised.value.message
    assert str(raised.value) == f"column {column}: {raised.value.message}"


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("1 + regex(a, b)", "column 5: there is no function regex, so this is always an error; did you mean regexp?"),
        ("SUBSTR(a)", "column 1: substr takes 2 to 3 arguments, not 1"),
        ("1 == 'LINUX' + error", 'column 6: single quotes name an attribute; for a string, write "LINUX"'),
    ],
)
def test_a_mistake_that_parses_is_a_warning(text, warning):
    assert [str(found) for found in parse(text).warnings()] == [warning]
    assert parse(text).evaluate({}) is ERROR


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r'"C:\new\0"', r"C:\new\0"),
        (r'"say \"hi\"."', 'say "hi".'),
        ('"C:\\"', "C:\\"),
        (r'regexp("^\d+$", "7")', True),
    ],
)
def test_a_backslash_is_literal_in_the_old_syntax(text, value):
    expression = parse(text, old_syntax=True)
    assert expression.evaluate({}) == value
    assert parse(expression.text).evaluate({}) == value


def test_an_error_in_the_old_syntax_has_the_column_that_was_typed():
    with pytest.raises(ExpressionError, match="column 10"):
        parse(r'"\a\b\c" = 1', old_syntax=True)


def test_attribute_names():
    assert all(map(is_attribute_name, ["Memory", "_x", "Slot1_State"]))
    assert not any(map(is_attribute_name, ["", "1x", "a.b", "a\n", "é", "True", "isnt", "MY", "target"]))


@given(st.lists(st.sampled_from([*"()[]{}.,;=?:!-<&|\"'\\/* 01ea", "MY", "is", "size(", "&&"])).map("".join))
def test_any_text_parses_or_is_refused(text):
    with contextlib.suppress(ExpressionError):
        parse(text).evaluate({})
