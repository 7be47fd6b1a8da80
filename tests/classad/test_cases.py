import pytest

from tests.classad.cases import CASES, agree, our_answer

# This group holds answers that look like HTCondor's own defects.
GROUPS = sorted({case["group"] for case in CASES} - {"oracle_quirks"})


@pytest.mark.parametrize("group", GROUPS)
def test_it_answers_as_htcondor_did(group):
    wrong = [
        (case["expr"], answer, case["want"])
        for case in CASES
        if case["group"] == group
        and not agree(answer := our_answer(case["expr"], case["my"], case["target"]), case["want"])
    ]
    assert wrong == []
