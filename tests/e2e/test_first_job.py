from tests.rig import Console


def test_a_job_runs():
    with Console() as console:
        assert console.run("grid", "submit", "--wait", "--", "echo", "hello").stdout == "hello\n"
