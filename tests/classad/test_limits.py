from types import SimpleNamespace

import pytest

from gridconsole.classad import ERROR, MAX_LENGTH, ExpressionError, parse, pattern
from gridconsole.classad.limits import MAX_NESTING, MAX_PATTERN_LENGTH

NESTINGS = ["({})", "!{}", "{{{}}}", "[a = {}]", "size({})", "x ? 1 : {}", "x ?: {}", "{}.a", "x[{}]", "eval({})"]


def nested(shape, depth):
    text = "x"
    for _ in range(depth):
        text = shape.format(text)
    return text


def chain(first, shape, length):
    """An ad whose attribute `last` is `shape` applied to `first`, that many times."""
    ad = {f"a{index + 1}": parse(shape.replace("_", f"a{index}")) for index in range(length)}
    return {**ad, "a0": first, "last": ad[f"a{length}"]}


def hits_a_limit(text, ad):
    """A limit ends the whole evaluation, which tells it from an ordinary error."""
    return parse(f"isError({text})").evaluate(ad) is ERROR


@pytest.mark.parametrize("text", [" " * MAX_LENGTH + "1", "1+" * 6000 + "1"], ids=["characters", "tokens"])
def test_a_long_text_is_refused(text):
    with pytest.raises(ExpressionError, match="at most"):
        parse(text)


@pytest.mark.parametrize("shape", NESTINGS)
def test_nesting_is_limited(shape):
    parse(nested(shape, MAX_NESTING - 1)).evaluate({})
    with pytest.raises(ExpressionError, match=f"at most {MAX_NESTING} deep"):
        parse(nested(shape, 2000))


def test_hundreds_of_host_names_work():
    hosts = [f'"node{number:03}.cluster.example.org"' for number in range(600)]
    node = {"machine": "NODE599.cluster.example.org"}
    assert parse(" || ".join(f"(TARGET.Machine == {host})" for host in hosts[50:])).evaluate({}, node) is True
    assert parse(f"member(Machine, {{{', '.join(hosts)}}})").evaluate({}, node) is True
    names = ", ".join(hosts).replace('"', "")
    assert parse(f'stringListIMember(Machine, "{names}")').evaluate({}, node) is True


def test_a_chain_of_attributes_is_limited_in_depth():
    assert parse("last").evaluate(chain(0, "_ + 1", 50)) == 50
    assert hits_a_limit("last", chain(0, "_ + 1", 2000))


@pytest.mark.parametrize(
    ("first", "shape"),
    [
        (1, "_ + _"),
        (1, "{_, _}"),
        ("x", "strcat(_, _)"),
        ("xx", 'replaceAll("x", _, "xxxxxxxx")'),
        ("x", 'join(_, {"a", "b", "c"})'),
        ('"', "string({_})"),
        (1, 'eval("_") + eval("_")'),
    ],
)
def test_growth_is_cut_short(first, shape):
    assert hits_a_limit("last", chain(first, shape, 40))


def test_what_refers_to_itself_ends():
    assert hits_a_limit("eval(s)", {"s": "eval(s)"})
    assert parse("a").evaluate({"a": parse("[inner = a]")}) is ERROR


def test_integers_stay_in_64_bits():
    assert parse("{pow(9, 9223372036854775807), pow(-1, 9223372036854775807)}").evaluate({}) == (ERROR, -1)
    assert parse("1 << 9223372036854775807").evaluate({}) == -(2**63)


@pytest.mark.parametrize(
    ("expression", "subject"),
    [
        ("(a|aa)+$", "a" * 60 + "!"),
        (r"\w+?\d", "a" * 30_000),
        ("((a{1000}){1000}){1000}", ""),
        ("(?x)(a {1000} ) (?#) {1000}", ""),
        ("(" * 18 + "a" + ")+" * 18, ""),
        ("(" * 100 + ")" * 100, ""),
        ("a" * (MAX_PATTERN_LENGTH + 1), ""),
    ],
    ids=lambda text: text[:20],
)
def test_a_costly_pattern_is_cut_short(expression, subject):
    assert hits_a_limit("regexp(p, s)", {"p": expression, "s": subject})


@pytest.mark.parametrize("expression", ["(?V1)a", "(?x)( ?r)a", r"(\E?f)a", r"\p{9999,}", r"[\E][]a{9999}]"])
def test_syntax_that_only_the_regex_package_has_is_refused(expression):
    assert parse('isError(regexp(p, "a"))').evaluate({"p": expression}) is True


def test_long_patterns_work():
    ad = {"p": "^(" + "|".join(f"node{number:03}" for number in range(100)) + ")$", "run": "ab" * 200}
    assert parse('regexp(p, "node099") && !regexp(p, "node100")').evaluate(ad) is True
    assert parse("regexp(run, run) && !regexp(run, substr(run, 1))").evaluate(ad) is True


def test_a_stray_timeout_is_retried(monkeypatch):
    interruptions = [TimeoutError] * 3

    def search(subject, concurrent, timeout):
        if interruptions:
            raise interruptions.pop()
        return "a match"

    monkeypatch.setattr(pattern, "_compiled", lambda source, flags: SimpleNamespace(search=search))
    assert parse('regexp("a", "a")').evaluate({}) is True
