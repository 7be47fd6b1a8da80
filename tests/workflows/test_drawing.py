"""Folding and laying out a graph, and the page that draws it."""

import itertools
import re

from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from gridconsole.workflows.drawing import picture
from gridconsole.workflows.drawing.folding import MOST_BOXES_IN_A_STAGE, Node, fold
from gridconsole.workflows.drawing.layout import BOX_WIDTH, lay_out
from tests.flows import step, submit


def nodes_of(needs):
    """`needs` has each step's name, and the names of earlier ones."""
    nodes = {}
    for job, (name, earlier) in enumerate(needs.items()):
        stage = max((nodes[each].stage + 1 for each in earlier), default=0)
        nodes[name] = Node(job, name, stage, [(nodes[each].job, "") for each in earlier])
    return list(nodes.values())


def test_a_pipeline_for_each_of_many_samples_folds_into_one():
    samples = ["".join(letters) for letters in itertools.product("abcdefghij", repeat=2)]
    needs = {"index": []} | {f"trim{number}.fq": [] for number in range(100)}
    needs |= {f"align_{sample}": ["index", f"trim{number}.fq"] for number, sample in enumerate(samples)}
    boxes, arrows = fold(nodes_of(needs | {"merge": [f"align_{sample}" for sample in samples]}))
    assert [(box.title, len(box.jobs)) for box in boxes] == [
        ("index", 1),
        ("trim*.fq", 100),
        ("align_*", 100),
        ("merge", 1),
    ]
    assert [arrow[:2] for arrow in arrows] == [(0, 2), (1, 2), (2, 3)]


def test_a_stage_that_fits_is_not_folded():
    boxes, _ = fold(nodes_of({f"part{number}": [] for number in range(MOST_BOXES_IN_A_STAGE)}))
    assert len(boxes) == MOST_BOXES_IN_A_STAGE


def test_arrows_that_need_not_cross_do_not():
    boxes, arrows = fold(nodes_of({"a": [], "b": [], "after b": ["b"], "after a": ["a"]}))
    a, b, after_b, after_a = (y for _, y in lay_out([box.stage for box in boxes], [40] * 4, arrows).corners)
    assert (after_a, after_b) == (a, b)


@given(st.lists(st.sets(st.integers(0, 59), max_size=3), min_size=1, max_size=60))
def test_every_step_is_drawn_once_and_nothing_overlaps(picks):
    nodes = nodes_of({f"s{at}": [f"s{each}" for each in earlier if each < at] for at, earlier in enumerate(picks)})
    boxes, arrows = fold(nodes)
    assert sorted(job for box in boxes for job in box.jobs) == list(range(len(nodes)))
    heights = [40 + 10 * len(box.jobs) for box in boxes]
    layout = lay_out([box.stage for box in boxes], heights, arrows)
    frames = [(x, y, y + height) for (x, y), height in zip(layout.corners, heights, strict=True)]
    assert all(0 < x < layout.width - BOX_WIDTH and 0 < top < bottom < layout.height for x, top, bottom in frames)
    assert all(a[0] != b[0] or a[2] < b[1] for a, b in itertools.pairwise(sorted(frames)))
    for route in layout.routes:
        lanes = [(int(x) + 8, int(y)) for x, y in re.findall(r"(\d+) (\d+)H", route.path)[1:]]
        assert not any(x == left and top <= y <= bottom for x, y in lanes for left, top, bottom in frames)


def test_names_stay_text(alice):
    name = '<script>"x"</script>'
    page = alice.get(f"/workflows/{submit(alice, step(name), step('b', name))['id']}").text
    assert "<title>&lt;script&gt;&quot;x&quot;" in page and name not in page


def test_past_the_limit_the_steps_are_only_listed(alice, monkeypatch):
    monkeypatch.setattr(picture, "MAX_STEPS", 1)
    page = alice.get(f"/workflows/{submit(alice, step('first'), step('second'))['id']}").text
    assert "the limit is 1 steps" in page and 'class="graph"' not in page and "second" in page


def test_a_refresh_costs_no_more_queries_for_more_steps(alice, bench):
    def queries(width):
        flow = submit(alice, step("root"), *(step(f"leaf{number}", "root") for number in range(width)))
        bench.settle()
        alice.get(url := f"/workflows/{flow['id']}")
        with CaptureQueriesContext(connection) as made:
            assert alice.get(url).text.count('class="patch') == width
        return len(made)

    assert queries(13) >= queries(40)
