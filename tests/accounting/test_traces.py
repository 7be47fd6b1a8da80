"""Reports on real logs."""

import json

import pytest

from tests.ledger.test_importing import imported, shared

WANTED = {"wait_s": "wait", "run_s": "run_time", "cpus": "allocated_procs", "run_over_requested": "run_over_requested"}


@pytest.mark.parametrize("trace", ["KTH-SP2-1996-2.1-cln", "CTC-SP2-1996-3.1-cln"])
def test_a_traces_deciles_and_counts_are_those_that_were_published_with_it(operator, trace):
    want = json.loads(shared(f"traces/{trace}.want.json"))["import"]
    imported(operator, shared(f"traces/{trace}.swf.gz"))
    got = operator.rest("GET", "/reports?dataset=site").json()
    assert got["job_count"] == want["job_count"]
    assert got["by_state"] == {"completed": want["by_status"]["1"], "failed": want["by_status"]["0"]}
    for ours, theirs in WANTED.items():
        assert (got[ours], got["known"][ours]) == (want[theirs]["deciles"], want[theirs]["n"])
