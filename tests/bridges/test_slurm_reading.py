"""What the bridge makes of the output of squeue, sinfo and sacct."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridagent.bridges.programs import Failed
from gridagent.bridges.slurm import jobs, nodes
from gridagent.bridges.slurm.commands import rows_in
from gridagent.bridges.slurm.gres import gpus_in
from gridagent.bridges.wrapper import wrapper
from gridconsole import bridge_protocol as wire
from gridconsole.formats.accounting.records import Outcome
from gridconsole.formats.hostlists import parse_hosts
from gridconsole.formats.indices import count_of, parse_indices
from gridconsole.protocol import Staging
from tests.bridges.front_end import Folder, as_received, submission

MARK = "~0123456789~"
JOB = {"jobid": "12345", "arrayjobid": "12345", "state": "PENDING", "reason": "Priority", "username": "ali"}
JOB |= {"numnodes": "1", "numcpus": "1", "submittime": "1700000000", "workdir": "/w", "name": "job"}
RUNNING = {"state": "RUNNING", "reason": "None", "nodelist": "n1", "starttime": "1700000010", "endtime": "1700000070"}
PAST = {"jobid": "9", "jobidraw": "9", "state": "COMPLETED", "exitcode": "0:0", "user": "ali", "nodelist": "n1"}
PAST |= {"submit": "1700000000", "start": "1700000010", "end": "1700000070", "elapsed": "00:01:00", "workdir": "/w"}
PAST |= {"nnodes": "1", "ncpus": "2", "alloctres": "cpu=2,mem=1G,node=1", "jobname": "job"}


def printed(fields, rows):
    return "".join("".join(row.get(each.lower(), "N/A") + MARK for each in fields) + "\n" for row in rows)


def read(fields, rows):
    return rows_in(printed(fields, rows), fields, MARK)


def listing(*rows):
    return jobs.listing_of(read(jobs.QUEUE_FIELDS, [JOB | row for row in rows]), {})


def job(*rows):
    (found,) = listing(*rows).jobs.values()
    return as_received(found, wire.JobNews)


def history(*rows):
    blank = dict.fromkeys(map(str.lower, jobs.HISTORY_FIELDS), "")
    return jobs.history_of(read(jobs.HISTORY_FIELDS, [blank | PAST | {"partition": "main"} | row for row in rows]), {})


def node(**fields):
    usual = {"nodelist": "n1", "partition": "main*", "statelong": "idle", "cpusstate": "0/4/0/4", "memory": "1000"}
    (found,) = nodes.nodes_in(read(nodes.FIELDS, [usual | fields]))
    return as_received(found, wire.NodeFacts)


@pytest.mark.parametrize(
    ("long", "complete", "online", "draining", "is_free"),
    [
        ("idle", "idle", True, False, True),
        ("mixed-", "mixed+planned", True, False, True),
        ("drained", "IDLE+DRAIN", True, True, False),
        ("idle*", "N/A", False, False, False),
        ("idle", "idle+not_responding", False, False, False),
        ("idle~", "idle+cloud+powered_down", False, False, False),
        ("maint", "idle+maintenance+reserved", True, False, False),
        ("down*", "down+drain", False, True, False),
        ("idle", "idle+newfangled", True, False, False),
    ],
)
def test_only_a_working_node_is_free_capacity(long, complete, online, draining, is_free):
    found = node(statelong=long, statecomplete=complete)
    assert (found.online, found.draining) == (online, draining)
    assert (found.online and not found.draining and not found.unavailable) == is_free


@pytest.mark.parametrize(
    ("text", "gpus"),
    [
        ("gpu:nvidia_h200_nvl_4g.71gb:2", [("nvidia_h200_nvl_4g.71gb", 2)]),
        ("gpu:4(S:0-1)", [("", 4)]),
        ("gpu:a100:2(IDX:0,3),shard:8,gpu:2080:1(S:0)", [("a100", 2), ("2080", 1)]),
        ("gpu:(null):3(IDX:0-2)", [("", 3)]),
        ("gres:gpu", [("", 1)]),
        ("gres/gpu:1g.5gb=2", [("1g.5gb", 2)]),
        ("gres/gpu:a100", [("a100", 1)]),
        ("gpumem:40,mps:100", []),
    ],
)
def test_gpus_are_counted(text, gpus):
    assert gpus_in(text) == gpus
    assert len(node(gres=text).gpus) == sum(count for _, count in gpus)


@pytest.mark.parametrize("asked", [{"tres-per-node": "gres:gpu:4"}, {"tres-alloc": "cpu=2,node=2,gres/gpu=8"}])
def test_four_gpus_on_each_of_two_nodes_are_eight(asked):
    found = job(RUNNING | asked | {"numnodes": "2", "numcpus": "2", "nodelist": "n[1-2]"})
    assert (found.facts.nodes, found.facts.gpus) == (2, 4)
    assert [(each.node, each.gpus) for each in found.tasks[0].run.places] == [("n1", 4), ("n2", 4)]


def test_an_arrays_rows_are_one_job():
    found = job(RUNNING | {"jobid": "12350", "arraytaskid": "7"}, {"arraytaskid": "8-5000%3"})
    assert (found.key, found.facts.max_running) == ("12345", 3)
    assert [(each.state, count_of(parse_indices(each.indices))) for each in found.tasks] == [
        *[("running", 1), ("queued", 4993)]
    ]


def test_a_cancelled_range_in_history_is_as_many_tasks():
    found = history(
        {"jobid": "12345_[8-5000]", "state": "CANCELLED by 0", "start": "None", "nodelist": "None assigned"}
    )
    assert (found.jobs["12345"].tasks, len(found.records)) == ((wire.Tasks("8-5000", "cancelled", "Cancelled."),), 4993)


@pytest.mark.parametrize(("reason", "state"), [("JobHeldUser", "held"), ("Dependency", "blocked"), ("Novel", "queued")])
def test_a_reason_for_waiting_is_passed_on(reason, state):
    found = listing({"reason": reason})
    assert found.jobs["12345"].tasks[0].state == state
    assert reason in found.diagnoses[found.jobs["12345"].facts.why].summary


@pytest.mark.parametrize(
    ("state", "in_queue", "in_history", "expected"),
    [
        ("COMPLETED", "0", "0:0", ("completed", 0)),
        ("FAILED", "768", "3:0", ("failed", 3)),
        ("FAILED", "9", "0:9", ("failed", 137)),
        ("TIMEOUT", "0", "0:0", ("failed", None)),
        ("CANCELLED", "0", "0:0", ("cancelled", None)),
    ],
)
def test_the_queue_and_history_agree_on_how_a_job_ended(state, in_queue, in_history, expected):
    (live,) = job(RUNNING | {"state": state, "exit_code": in_queue}).tasks
    (past,) = history({"state": state, "exitcode": in_history}).jobs["9"].tasks
    assert (live.state, live.run.exit_code) == (past.state, past.run.exit_code) == expected


def test_a_job_that_is_completing_is_not_back_in_the_queue():
    """Slurm lists only the nodes that have yet to finish with it, which may be none."""
    found = listing(RUNNING | {"state": "COMPLETING", "nodelist": ""})
    assert "queued" not in [each.state for news in found.jobs.values() for each in news.tasks]


def test_the_blank_row_of_a_job_that_has_only_just_ended_is_passed_over():
    found = history({"partition": "", "jobname": "allocation"}, {"jobid": "9.batch"})
    assert (found.jobs, found.records) == ({}, [])


def test_history_gives_a_jobs_tag_and_its_steps_usage():
    found = history({"submitline": "sbatch --comment=gridconsole-ab12 job.sh"}, {"jobid": "9.batch", "maxrss": "2048K"})
    assert (found.jobs["9"].facts.tag, found.jobs["9"].tasks[0].run.peak_memory_mb) == ("gridconsole-ab12", 2)
    assert [(each.outcome, each.run_s, each.cpus) for each in found.records] == [(Outcome.COMPLETED, 60, 2)]


def test_a_name_keeps_what_can_be_shown_of_it():
    name = os.fsdecode(b"a|b\n1~2~\xff\xf0\x9f\x98\x80")
    assert job({"name": name}).facts.name == "a|b 1~2~\ufffd\N{GRINNING FACE}"
    assert job({"name": "N/A"}).facts.name == "N/A"


@given(st.one_of(st.binary(max_size=30), st.text("|\n%x{}\\/ 0²٣").map(str.encode)).map(os.fsdecode))
def test_no_text_of_a_users_breaks_a_listing_or_history(text):
    own = dict.fromkeys(["name", "comment", "command", "workdir"], text)
    found = listing(RUNNING | own | {"stdout": f"/{text}%x"}, {"jobid": "2"})
    assert (list(found.jobs), found.problem) == (["12345", "2"], "")
    past = history(dict.fromkeys(["jobname", "workdir", "submitline"], text))
    report = wire.Report("s", 1, "queue", jobs=[*found.jobs.values(), *past.jobs.values()], records=past.records)
    assert len(as_received(report, wire.Report).jobs) == 3


def test_output_that_is_cut_within_a_row_is_a_failure():
    fields = ("JobID", "State", "Name")
    whole = printed(fields, [JOB, JOB])
    row_ends = {0, len(whole) // 2 - 1, len(whole) // 2, len(whole) - 1}
    for length in set(range(len(whole))) - row_ends:
        with pytest.raises(Failed, match="cut short"):
            rows_in(whole[:length], fields, MARK)


def test_a_row_that_cannot_be_read_makes_the_listing_partial():
    found = listing({"arraytaskid": "1,3,5,..."}, {"jobid": "2"})
    assert list(found.jobs) == ["2"] and "12345" in found.problem


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gpu[08-10],login", ["gpu08", "gpu09", "gpu10", "login"]),
        ("r[1-2]n[1,3]", ["r1n1", "r1n3", "r2n1", "r2n3"]),
        ("n[9-10],n9", ["n9", "n10"]),
        ("", []),
    ],
)
def test_host_lists_are_expanded(text, names):
    assert parse_hosts(text) == names


@pytest.mark.parametrize("text", ["n[2-1]", "n[1", "n[a]", "n{0}", "n[0-999999999]", "n[0-99]x[0-99]"])
def test_a_bad_or_huge_host_list_is_refused(text):
    with pytest.raises(ValueError):
        parse_hosts(text)


@pytest.mark.parametrize(("placeholders", "passed"), [(True, "008 %{job}"), (False, "%{task:3} %{%}{job}")])
def test_a_scripts_arguments_have_their_placeholders_filled_as_on_a_node(placeholders, passed):
    staging = Staging(placeholders=placeholders, arguments=["%{task:3}", "%{%}{job}"])
    script = wrapper(submission(command=[], script='printf %s "$*"', staging=staging), Folder(), "8", "1")
    assert subprocess.run(["/bin/bash", "-c", script], capture_output=True, text=True).stdout == passed
