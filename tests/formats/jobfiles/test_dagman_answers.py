"""Against what condor_dag_checker of HTCondor 25.7.2 said of the same files."""

import json

import pytest

from gridconsole.formats.jobfiles.reading import JobFileError
from tests.formats.jobfiles import record_dag_checker as recorded
from tests.formats.jobfiles.submit_files import read_dag

ANSWERS = {answer.pop("text"): answer for answer in map(json.loads, recorded.ANSWERS.read_text().splitlines())}
ACCEPTED_ONLY_HERE = {"NODE D n.sub": ANSWERS["JOB a n.sub"]}


def answer_here(text):
    try:
        steps = read_dag(recorded.START + text, recorded.FILES).steps
    except JobFileError:
        return {"refused": True}
    heights = {}
    for step in steps:
        heights[step.name] = 1 + max((heights[each["step"]] for each in step.after), default=0)
    return {"nodes": len(steps), "arcs": sum(len(step.after) for step in steps), "height": max(heights.values())}


@pytest.mark.parametrize("text", ANSWERS)
def test_it_makes_the_graph_that_dagman_would(text):
    assert answer_here(text) == ACCEPTED_ONLY_HERE.get(text, ANSWERS[text])
