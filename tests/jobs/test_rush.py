import pytest

from gridconsole.jobs import advice, rush, snapshot


@pytest.fixture
def warnings(bench, alice, monkeypatch):
    """Of a submission in a rush."""
    monkeypatch.setattr(rush, "WITHIN_S", 1e9)
    monkeypatch.setattr(advice, "LONGEST_REST_S", 1e9)
    assert [advice.rush.note_submission() for _ in range(rush.JOBS)] == [False] * (rush.JOBS - 1) + [True]
    bench.node("small", cpus=1, gpus=1)
    return lambda **fields: alice.rest("POST", "/jobs", {"command": ["true"], **fields}).json()["warnings"]


def test_submissions_share_one_reading_of_the_pool_but_an_obstacle_is_checked(bench, warnings):
    assert warnings() == [advice._NO_GPU]
    reading = snapshot.survey_of.kept(bench.pool.id)
    assert warnings() == [advice._NO_GPU] and snapshot.survey_of.kept(bench.pool.id) is reading
    bench.node("large", cpus=8)
    assert warnings(cpus=8) == [advice._NO_GPU] and "Nothing could run it now" in warnings(cpus=9)[0]


def test_once_advice_has_had_its_share_of_time_a_job_is_taken_unchecked(warnings, monkeypatch):
    monkeypatch.setattr(rush, "_SHARE_OF_A_CORE", 0)
    monkeypatch.setattr(rush, "_MOST_SAVED_S", 1e-9)
    assert "Nothing could run it now" in warnings(cpus=9)[0]
    assert warnings(cpus=9) == [advice.NOT_CHECKED]
