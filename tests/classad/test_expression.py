import json
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridconsole.classad import ANYTHING, ERROR, UNDEFINED, as_rank, describe, is_true, literal, parse
from gridconsole.classad.cache import TextCache

SCALARS = (
    st.sampled_from([UNDEFINED, ERROR, True, False, datetime(2030, 1, 2, tzinfo=UTC), timedelta(seconds=-90.5)])
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.text(st.characters(codec="utf-8", exclude_characters="\0"))
)
NAMES = st.sampled_from(["a", "odd name", "true", "it's"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner).map(tuple) | st.dictionaries(NAMES, inner), max_leaves=8)


def test_it_is_an_immutable_value():
    expression = parse("a + 1")
    assert {expression, pickle.loads(pickle.dumps(expression))} == {parse("a + 1")}
    assert expression != parse("a+1")
    with pytest.raises(AttributeError):
        expression.text = "b"


def test_the_cache_forgets_the_least_recently_used():
    made = []
    cache = TextCache(made.append, capacity=300)
    for letter in "abacab":
        cache.get(letter * 100)
    assert [text[0] for text in made] == list("abcb")


def test_an_expression_in_the_target_sees_the_ads_swapped():
    job = {"need": 2, "cpus": 100}
    node = {"cpus": 8, "spare": parse("Cpus - TARGET.Need")}
    assert parse("Spare").evaluate(job, node) == 6


def test_one_record_in_both_ads_is_not_a_cycle():
    record = parse("[size = Own ?: TARGET.Card.size]")
    assert parse("Card.size").evaluate({"card": record}, {"card": record, "own": 3}) == 3


def test_python_values_stand_for_themselves():
    ad = {"sizes": (1, 2), "card": {"mem": 80}, "long": "x" * 500, "huge": 2**70, "odd": object()}
    assert parse("{sum(Sizes), Card.Mem, size(Long), Huge, Odd}").evaluate(ad) == (3, 80, 500, ERROR, ERROR)


def test_a_gpu_requirement_is_counted_over_the_devices():
    job = {"requiregpus": parse("Capability >= MY.Least"), "least": 8}
    node = {"availablegpus": parse("{A, B}"), "a": parse("[Capability = 7.5]"), "b": parse("[Capability = 9.0]")}
    assert parse("countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)").evaluate(job, node) == 1


def test_time_comes_from_the_caller_and_cannot_be_forged():
    expression = parse('{time(), CurrentTime, TARGET.CurrentTime, formatTime(time(), "%F %H"), getDays(dayTime())}')
    assert expression.evaluate({"currenttime": 1}, now=90_000.7) == (90_000, 90_000, 90_000, "1970-01-02 01", 0)


def test_random_numbers_depend_only_on_the_time():
    expression = parse("{random(), random(), random(6)}")
    draws = [expression.evaluate({}, now=now) for now in range(200)]
    assert draws[7] == expression.evaluate({}, now=7)
    assert all(0 <= first < 1 and first != second for first, second, _ in draws)
    assert {die for _, _, die in draws} == set(range(6))


@pytest.mark.parametrize(
    ("text", "reads"),
    [
        ("MY.Cpus > TARGET.RequestCpus && cpus", {"cpus", "requestcpus"}),
        ("[a = 1; b = a + c + TARGET.a].b", {"a", "c"}),
        ("[a = [b = 1]].a.b", set()),
        ("Card.Mem", {"card", "mem"}),
        ('TARGET["Arch"]', {"arch"}),
        ('eval("Cpus + 1")', {"cpus"}),
        ('eval(strcat("Slot", Id))', {ANYTHING, "id"}),
        ("TARGET[Key]", {ANYTHING, "key"}),
        ("size(MY)", {ANYTHING}),
    ],
)
def test_what_it_reads(text, reads):
    assert parse(text).reads == reads


def test_references_are_as_typed():
    expression = parse("GPUs > 0 && target.Owner == nope(My.x, NOPE())")
    assert expression.references == (("GPUs", None, 1), ("Owner", "target", 13), ("x", "my", 34))
    assert expression.calls_unknown == ("nope",)


def test_whether_it_reads_the_clock():
    assert all(parse(text).reads_clock for text in ["time()", "MY.currenttime", "random(3)", "formatTime()", "eval(x)"])
    assert not any(parse(text).reads_clock for text in ["Time", "formatTime(0)", 'eval("1")'])


def test_splitting_flattens_redundant_parentheses():
    expression = parse("((a && (b  > 1)) && (c || d)) && !(e && f)")
    assert [part.text for part in expression.split("&&")] == ["a", "b  > 1", "c || d", "!(e && f)"]
    assert expression.split("||") == [expression]


@pytest.mark.parametrize(
    ("text", "comparison"),
    [
        ("(Memory >= 4096)", ("Memory", ">=", 4096)),
        ("-1.5 < TARGET.Load", ("Load", ">", -1.5)),
        ("Prio > - 2", ("Prio", ">", -2)),
        ("GPGPU isnt undefined", ("GPGPU", "=!=", UNDEFINED)),
        ('"LINUX" == OpSys', ("OpSys", "==", "LINUX")),
        ("a == b", None),
        ("a == 1 == true", None),
        ("a + 1", None),
        ("a > 4 * 1024", None),
    ],
)
def test_comparisons(text, comparison):
    found = parse(text).comparison()
    assert (found and (found.reference.name, found.operator, found.value)) == comparison


def test_requirements_and_ranks():
    assert all(map(is_true, [True, 2, -0.5]))
    assert not any(map(is_true, [False, 0, 0.0, "true", (True,), UNDEFINED, ERROR]))
    assert [as_rank(value) for value in (True, 3, 2.5, "9", math.nan, UNDEFINED)] == [1, 3, 2.5, 0, 0, 0]


@given(VALUES)
def test_a_literal_parses_back(value):
    again = parse(literal(value)).evaluate({})
    assert json.loads(json.dumps(describe(again), allow_nan=False)) == describe(value)


def test_threads_do_not_disturb_each_other():
    expression, chain = parse('B + regexp("^[0-9]+$", string(B))'), parse("A + A")
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda n: expression.evaluate({"a": n, "b": chain}), range(2000)))
    assert answers == [2 * n + 1 for n in range(2000)]


def test_the_regex_package_is_loaded_only_for_a_pattern():
    program = "import sys, gridconsole.classad as c; c.parse('a > 1').evaluate({}); sys.exit('regex' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
