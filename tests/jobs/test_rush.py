from gridconsole.jobs import advice, snapshot


def test_a_rush_of_submissions_shares_one_reading_of_the_pool_but_a_warning_is_checked(bench, alice, monkeypatch):
    def warnings(**fields):
        return alice.rest("POST", "/jobs", {"command": ["true"], **fields}).json()["warnings"]

    monkeypatch.setattr(advice, "_RUSH_S", 1e9)
    monkeypatch.setattr(advice, "LONGEST_REST_S", 1e9)
    bench.node("small", cpus=1, gpus=1)
    advice.submitted_at.extend([0.0] * advice.submitted_at.maxlen)
    assert warnings() == [advice._NO_GPU]
    reading = snapshot.survey_of.kept(bench.pool.id)
    assert warnings() == [advice._NO_GPU] and snapshot.survey_of.kept(bench.pool.id) is reading
    bench.node("large", cpus=8)
    assert warnings(cpus=8) == [advice._NO_GPU] and "Nothing could run it now" in warnings(cpus=9)[0]
