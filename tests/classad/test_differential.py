"""Seeded random expressions, put to both evaluators. They avoid the differences that docs/expressions.md lists."""

import itertools
import random

import pytest

from gridconsole.classad import literal
from tests.classad.cases import agree, our_answer
from tests.classad.reference import their_answer

NAMES = ["Alpha", "Beta", "Gamma", "Delta"]
SCALARS = ["undefined", "error", "true", "false", "0", "1", "7", "-3", "2.5", "0.0", '"elm"', '"ELM"', '"4"', '""']
OPERATORS = ["&&", "||"] * 3 + ["+", "-", "*", "%", "==", "!=", "<", "<=", ">", ">=", "=?=", "=!=", "is", "&", "|", "^"]
SHAPES = [
    "({})",
    "!{}",
    "-({})",
    "~{}",
    "({}) / 3",
    "({}) / -2.0",
    "({}) << 3",
    "({}) >> 2",
    "{} ? {} : {}",
    "({}) ?: ({})",
    "ifThenElse({}, {}, {})",
    "isUndefined({})",
    "isError({})",
    "member({}, {{{}, {}}})",
    "{{{}, {}}}[1]",
    "[Beta = {}; x = {}].x",
    "floor({})",
    "toUpper({})",
    "max({{{}, {}}})",
]
ARGUMENTS = ["undefined", "error", "true", "3", "-2", "2.5", '"a"', '"a,b"', '"4"', "{}", "{1, 2}", '{"a", undefined}']
FUNCTIONS = """
    allCompare anyCompare argsToList bool ceiling envV1ToV2 floor identicalMember ifThenElse int interval isBoolean
    isClassAd isError isInteger isList isReal isString isUndefined listToArgs max member mergeEnvironment min real
    regexp regexpMember regexps replace replaceAll round size split splitSlotName splitUserName strcmp stricmp string
    stringListIMember stringListMax stringListMember stringListMin stringListSize stringListSum stringList_regexpMember
    substr sum toLower toUpper versioncmp versionGE version_in_range
"""
PATTERN_PIECES = r"""
    a b A . ^ $ | ( ) (?: (?i) (?x) (?-i) (?i: (?= (?! (?> * + ? {2} {1,2} {2,} } [ab] [^a] []a] [a-c\d] [[:alpha:]]
    [a[] [\Qa]\E] \d \w \s \b \A \Z \z \h \R \. \x41 \x{61} \141 \Qa.\E \n - 1 \y \m (?#c) (?s)
"""


def expression(rng, names, depth):
    if depth == 0 or rng.random() < 0.15:
        if names and rng.random() < 0.5:
            return rng.choice(["", "MY.", "TARGET."]) + rng.choice([str, str.lower, str.upper])(rng.choice(names))
        return rng.choice(SCALARS)
    shape = rng.choice(SHAPES) if rng.random() < 0.5 else f"{{}} {rng.choice(OPERATORS)} {{}}"
    return shape.format(*(expression(rng, names, depth - 1) for _ in range(3)))


def ad(rng):
    """Each attribute refers only to later ones."""
    return {name: expression(rng, NAMES[index + 1 :], 1) for index, name in enumerate(NAMES) if rng.random() < 0.6}


def disagreements(questions):
    answers = ((question, our_answer(*question), their_answer(*question)) for question in questions)
    return [(question, ours, theirs) for question, ours, theirs in answers if not agree(ours, theirs)][:5]


def without_ads(texts):
    return ((text, {}, {}) for text in texts)


@pytest.mark.parametrize("seed", range(3))
def test_operators_and_scopes_agree(seed):
    rng = random.Random(seed)
    assert disagreements((expression(rng, NAMES, 3), ad(rng), ad(rng)) for _ in range(700)) == []


@pytest.mark.parametrize("function", FUNCTIONS.split())
def test_a_function_agrees_on_every_type_of_argument(function):
    rng = random.Random(function)
    few = [arguments for count in range(3) for arguments in itertools.product(ARGUMENTS, repeat=count)]
    more = [rng.choices(ARGUMENTS, k=count) for count in (3, 4) for _ in range(30)]
    assert disagreements(without_ads(f"{function}({', '.join(arguments)})" for arguments in few + more)) == []


def test_lists_of_alternatives_agree():
    shapes = itertools.product(["==", "!="], ["&&", "||"], ["A", "a", "TARGET.A"], ["==", "!="], [*SCALARS, '"oak"'])
    questions = [
        (f'A {first} "Elm" {logic} ({other} {second} "OAK")', {"A": value}, {"A": '"elm"'})
        for first, logic, other, second, value in shapes
    ]
    assert disagreements(questions) == []


def test_patterns_agree():
    rng = random.Random(0)

    def call():
        pattern = "".join(rng.choices(PATTERN_PIECES.split(), k=rng.randint(1, 4)))
        subject = "".join(rng.choices("aaabA1 .\n", k=rng.randint(0, 5)))
        return f"regexp({literal(pattern)}, {literal(subject)}, {literal(rng.choice(['', 'i', 'x', 's']))})"

    assert disagreements(without_ads(call() for _ in range(1000))) == []


def test_versions_agree():
    rng = random.Random(0)
    versions = ["".join(rng.choices("00019.a", k=rng.randint(0, 4))) for _ in range(1000)]
    assert disagreements(without_ads(f'versionLT("{a}", "{b}")' for a, b in itertools.pairwise(versions))) == []


def test_the_rarer_corners_agree():
    my = {"A": "5", "B": "A + Z + TARGET.Q + MY.W", "C": "[m = 1]", "Need": "m > 1"}
    texts = r"""
        C.A ;; C["A"] ;; C.T ;; [x = T].x ;; [A = 1; b = MY.A].b ;; TARGET.TARGET.A ;; MY.TARGET.T ;; size(TARGET)
        {C, 1, undefined}.m ;; [a = 1; a = 2].a ;; 010 ;; 1; ;; {1,} ;; [;] ;; 3 ? : 4 + 10 ;; strcat("a"; "b")
        9223372036854775807 + 1 ;; -9223372036854775808 / -1 ;; 1e308 * 10 ;; 0.0 / 0 ;; 1 << 64 ;; -8 >>> 1 ;; -8 >> 64
        unparse(B) ;; unparse(Z) ;; unparse(1) ;; unresolved(B) ;; unresolved(B, "^q") ;; unresolved(Z)
        eval("1 +") ;; eval(undefined) ;; [A = 1; b = eval("A")].b ;; string({1.5, 0.0, "a\n\"é", true}) ;; string(C)
        evalInEachContext(m + A + T, {C, [m = 2]}) ;; countMatches(Need, {C, [m = 2], [], 1}) ;; countMatches(m, Z)
        interval(90061) ;; interval(-67) ;; int("0x1F") ;; real("-infinity") ;; pow(0, -1) ;; quantize(2.5, {1, 2})
        split(",,a") ;; split("a:;b", ":;") ;; split("a, ,b") ;; regexps("(a)|(b)", "b", "[\\1]") ;; join(1, 2, 3)
        relTime("1+02:03:04") ;; relTime("1d 2h") ;; relTime("02:03") ;; string(relTime(65)) ;; int(2 * relTime(4))
        string(absTime(0, 3600)) ;; int(absTime("2020-01-02T03:04:05+01:00")) ;; int(absTime(9) - absTime(2))
        getDayOfWeek(absTime(0, 0)) ;; getDayOfYear(absTime(0, 0)) ;; getHours(relTime(90061)) ;; absTime(9) + 1
        splitTime(absTime(86399, 0)).Hours ;; mergeEnvironment("b=1 a='x y'", "b=2") ;; argsToList("a 'b c' 'it''s'")
    """
    questions = [(text, my, {"T": "7"}) for line in texts.strip().splitlines() for text in line.strip().split(" ;; ")]
    assert disagreements(questions) == []
