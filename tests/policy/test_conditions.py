"""Rows and text say the same thing, and nobody has to know about quoting."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridconsole import classad
from gridconsole.policy.editor.conditions import Clause, Condition
from gridconsole.policy.editor.rows import Row, RowError, expression_for, row_in
from gridconsole.policy.editor.values import Vocabulary, as_typed, items_in
from gridconsole.scheduler.findings import KnownAttribute

VOCABULARY = Vocabulary(
    KnownAttribute(name, "node", "", values)
    for name, values in {"OpSys": ['"LINUX"'], "Rack": ['"12"', '"b7"'], "GPGPU": ["True"], "Floor": ["2"]}.items()
)
MISSPELT = "((SlotID < 3) && (GPUGPU =?= True)) || ((SlotID > 2) && (GPGPU =!= True))"


def expression_of(condition):
    problems = {}
    return condition.expression("true", VOCABULARY, "start", problems), problems


def switched(condition):
    problems = {}
    condition.switch("true", VOCABULARY, "start", problems)
    return problems


@pytest.mark.parametrize(
    ("row", "text"),
    [
        (("OpSys", "is not", "linux"), 'OpSys != "LINUX"'),
        (("Team", "is not", "Red"), 'member(Team, {"Red"}) =!= true'),
        (("Owner", "is", "007"), 'Owner == "007"'),
        (("Owner", "is", 'o"neil\\'), r'Owner == "o\"neil\\"'),
        (("Rack", "is", "14"), 'Rack == "14"'),
        (("Floor", "is", "14"), "Floor == 14"),
        (("GPGPU", "is", "Yes"), "GPGPU =?= true"),
        (("TARGET.New", "is not", "TRUE"), "TARGET.New =!= true"),
        (("New", "is", '"4"'), 'New == "4"'),
        (("New", "is", "nan"), 'New == "nan"'),
        (("GPUs_Capability", "is not", "8"), "GPUs_Capability =!= 8.0"),
        (("RequestMemory", "is at least", "16 GiB"), "RequestMemory >= 16384"),
        (("RequestMemory", "is at most", "Memory"), "RequestMemory <= Memory"),
        (("Disk", "is more than", "1G"), "Disk > 1048576"),
        (("AllowedExecuteDuration", "is less than", "2h"), "AllowedExecuteDuration < 7200"),
        (("ClockMin", "is at least", "18:30"), "ClockMin >= 1110"),
        (("ClockDay", "is one of", "sat, Sunday"), "member(ClockDay, {6, 0})"),
        (("Owner", "is none of", 'al, "b, c",'), 'member(Owner, {"al", "b, c"}) =!= true'),
        (("Machine", "starts with", "gpu.(1"), r'regexp("^gpu\\.\\(1", Machine, "i")'),
        (("GPUs_DeviceName", "contains", "A100"), 'regexp("A100", GPUs_DeviceName, "i")'),
        (("AcctGroup", "is not set", "ignored"), "AcctGroup =?= undefined"),
    ],
)
def test_a_typed_value_becomes_the_right_constant(row, text):
    assert expression_for(Row(*row), VOCABULARY) == text
    if read := row_in(classad.parse(text)):
        assert read[:2] == row[:2] and expression_for(read, VOCABULARY) == text


@pytest.mark.parametrize(
    ("operator", "value", "holds_for"),
    [
        ("is", "AL", ["al"]),
        ("is not", "al", ["b.al", None]),
        ("is one of", "al, cy", ["al"]),
        ("is none of", "al, cy", ["b.al", None]),
        ("contains", ".AL", ["b.al"]),
        ("starts with", "al", ["al"]),
        ("is set", "", ["al", "b.al"]),
        ("is not set", "", [None]),
    ],
)
def test_operators_mean_what_they_say_even_without_the_attribute(operator, value, holds_for):
    expression = classad.parse(expression_for(Row("AcctGroup", operator, value), VOCABULARY))
    ads = {name: {"acctgroup": name} if name else {} for name in ("al", "b.al", None)}
    assert [name for name, ad in ads.items() if classad.is_true(expression.evaluate(ad))] == holds_for


@pytest.mark.parametrize(
    ("row", "part"),
    [
        (("a || b", "is", "1"), "attribute"),
        (("true", "is", "1"), "attribute"),
        (("Cpus", "is", ""), "value"),
        (("Cpus", "is at least", "1,000"), "value"),
        (("Memory", "is at least", "lots"), "value"),
        (("GPGPU", "is", "ture"), "value"),
        (("ClockMin", "is", "25:00"), "value"),
    ],
)
def test_a_row_that_could_never_hold_is_refused(row, part):
    with pytest.raises(RowError) as refused:
        expression_for(Row(*row), VOCABULARY)
    assert refused.value.part == part


TEXTS = st.text(st.characters(codec="utf-8", min_codepoint=1)) | st.sampled_from(["1", "1e3", "True", '"', " a", "a,b"])


@given(st.lists(TEXTS | st.booleans() | st.integers(-(10**17), 10**17) | st.floats(-1e300, 1e300), max_size=4))
def test_any_constant_reads_back_as_it_was_shown(values):
    shown = ", ".join(as_typed("New", value) for value in values)
    assert [repr(VOCABULARY.constant("New", item)) for item in items_in(shown)] == list(map(repr, values))


@pytest.mark.parametrize(
    "text",
    [MISSPELT, "3 > my.Cpus  &&\n (a ? b :\n c)", "true", "a is undefined || !b", "x != 1", "(a || b && c) && d"],
)
def test_switching_to_rows_and_back_keeps_the_exact_text(text):
    condition = Condition(mode="text", text=text)
    assert not switched(condition) and condition.mode == "rows"
    assert not switched(condition) and (condition.mode, condition.text) == ("text", text)


def test_a_line_from_a_configuration_file_may_be_pasted_whole():
    assert expression_of(Condition(mode="text", text=f"START = {MISSPELT}")) == (MISSPELT, {})
    assert expression_of(Condition(mode="text", text="Start =?= true")) == ("Start =?= true", {})
    assert "Column 13" in expression_of(Condition(mode="text", text="START = a > > 1"))[1]["start.text"].text


def test_editing_one_row_leaves_the_others_as_written():
    condition = Condition.of(MISSPELT, "true")
    condition.clauses[0].clauses[1].attribute = "GPGPU"
    assert expression_of(condition) == ("(SlotID < 3 && GPGPU =?= true) || (SlotID > 2 && GPGPU =!= True)", {})


def test_retyping_a_value_keeps_the_operator_that_was_written():
    condition = Condition.of("Floor != 1", "true")
    condition.clauses[0].value = "2"
    assert expression_of(condition)[0] == "Floor != 2"


def test_text_among_rows_keeps_its_meaning_and_blank_rows_are_skipped():
    condition = Condition(clauses=[Clause(kind="text", value="a ? b : c"), Clause(), Clause(attribute="d", value="1")])
    assert expression_of(condition)[0] == "(a ? b : c) && d == 1"
    condition.clauses[0].value = "a) || (b"
    assert list(expression_of(condition)[1]) == ["start.clauses.0.value"]


@pytest.mark.parametrize(("text", "cause"), [("a == 1 // why\n&& b", "comment"), ("a ==\n  > 1", "Line 2, column 3")])
def test_text_that_rows_would_spoil_stays_text(text, cause):
    condition = Condition(mode="text", text=text)
    assert cause in switched(condition)["start.text"].text
    assert (condition.mode, condition.text) == ("text", text)
