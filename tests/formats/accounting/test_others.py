"""HTCondor, PBS and Torque, and files that are none of these."""

import gzip
import json
from collections import Counter

import pytest

from gridconsole.formats.accounting import lines
from gridconsole.formats.accounting.records import Outcome, Record, UnreadableLog
from gridconsole.formats.accounting.writing import csv_lines
from tests.formats.accounting.logs import bad_rows, entries, records
from tests.ledger.test_importing import shared

T = 1_700_000_000
AD = {
    "ClusterId": 7,
    "ProcId": 2,
    "Owner": "ann",
    "JobBatchName": 'a "{b',
    "AcctGroup": "physics",
    "JobStatus": 4,
    "QDate": T,
    "JobStartDate": T + 60,
    "CompletionDate": T + 900,
    "ExitCode": 0,
    "NumJobStarts": 2,
    "RemoteWallClockTime": 700.0,
    "CumulativeSuspensionTime": 100,
    "RequestCpus": 4,
    "RequestGPUs": 2,
    "GPUsAverageUsage": 0.5,
    "RemoteUserCpu": 30.0,
    "RemoteSysCpu": 2.0,
    "GlobalJobId": "ap1#7.2#1",
}
ADS = [AD, AD | {"ProcId": 3, "Stats": {"Files": 1}}]
QUEUED = (
    f"user=ann queue=q ctime={T} Resource_List.ncpus=8 Resource_List.select=1:ncpus=8 Resource_List.walltime=01:00:00"
)
RAN = f"{QUEUED} start={T + 10} end={T + 500} resources_used.walltime=00:05:00"


def long(ad):
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in ad.items())


def pbs(*events):
    return "".join(f"11/14/2023 22:13:20;{event}\n" for event in events)


def test_an_ad_sums_up_its_runs_without_suspended_time():
    (job,) = records(long(AD) + "RequestMemory = ifThenElse(x, 1, 2)\n")
    assert (job.job, job.task, job.pool, job.project, job.name) == ("7", 2, "ap1", "physics", 'a "{b')
    assert (job.outcome, job.started - job.submitted, job.run_s, job.attempts) == (Outcome.COMPLETED, 60, 600, 2)
    assert (job.cpus, job.gpus, job.gpu_busy, job.cpu_s, job.memory_mb) == (4, 2, 0.25, 32, None)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ADS),
        json.dumps(ADS, indent=2),
        "\n".join(map(json.dumps, ADS)),
        "".join(json.dumps([ad], indent=1) for ad in ADS).lower(),
        "*** Offset = 0 ClusterId = 7\n".join(map(long, ADS)),
        "\r\n\r\n".join(map(long, ADS)).lower(),
    ],
)
def test_every_form_of_history_reads_alike(text):
    assert records(text) == records("\n".join(map(long, ADS)))


def test_a_damaged_ad_is_listed_by_its_first_line_and_loses_no_other():
    text = "\n".join(map(json.dumps, [AD, {"ClusterId": 8}, AD, AD | {"QDate": 1e18}, AD])).replace("}\n", "\n", 1)
    assert [row.line for row in bad_rows(text)] == [1, 2, 4] and len(entries(text)) == 5


def test_a_signal_is_a_failure_and_dagman_holds_no_core():
    (job,) = records(long(AD | {"ExitBySignal": True, "ExitSignal": 9, "JobUniverse": 7}))
    assert (job.outcome, job.exit_code, job.cpus) == (Outcome.FAILED, 137, 0)


def test_real_history():
    found = records(shared("accounting/condor_history-long.txt"))
    assert found == records(shared("accounting/condor_history.json"))
    assert [(each.outcome.word, each.run_s, each.exit_code) for each in found] == [
        ("cancelled", 3, None),
        ("cancelled", None, None),
        ("failed", 0, 3),
        ("completed", 2, 0),
    ]


@pytest.mark.parametrize(
    ("events", "want"),
    [
        ([f"Q;1.s;{QUEUED}", f"S;1.s;{QUEUED}", f"E;1.s;{RAN} Exit_status=0"], [("completed", 300)]),
        ([f"R;1.s;{RAN}", f"E;1.s;{RAN} Exit_status=2"], [("requeued", 300), ("failed", 300)]),
        ([f"Q;1.s;{QUEUED}", "D;1.s;requestor=ann"], [("cancelled", None)]),
        ([f"Q;1.s;{QUEUED}", "S;1.s;", "D;1.s;requestor=ann", f"E;1.s;{RAN} Exit_status=265"], [("cancelled", 300)]),
        ([f"E;1.s;{RAN} Exit_status=-29"], [("timeout", 300)]),
        ([f"E;1.s;{RAN} Exit_status=-11"], [("failed", 300)]),
        ([f"E;1.s;{RAN} owner=ann@a Exit_status=-11"], [("timeout", 300)]),
        ([f"E;1[].s;{RAN}", f"E;1[4].s;{RAN} Exit_status=0", "L;license;floating=1"], [("completed", 300)]),
    ],
)
def test_pbs_events(events, want):
    assert [(each.outcome.word, each.run_s) for each in records(pbs(*events))] == want


def test_torques_nodes_give_cores_gpus_and_memory():
    asked = "Resource_List.nodes=2:ppn=8:gpus=1:fast+big:ppn=4 Resource_List.pmem=1gb"
    (job,) = records(pbs(f'E;5-3.s;account="a b" ctime={T} start={T} end={T + 9} {asked}'))
    assert (job.task, job.cpus, job.gpus, job.memory_mb, job.project, job.run_s) == (3, 20, 2, 20480, "a b", 9)


def test_a_line_that_is_cut_short_is_listed():
    assert [row.line for row in bad_rows(pbs(f"E;1.s;{RAN}", f"E;2.s;{QUEUED}") + "11/14/20")] == [2, 3]


def test_real_pbs_logs():
    found = records(shared("accounting/leuven-torque.scrubbed.pbs"))
    assert Counter(each.ran for each in found) == {True: 271, False: 13}
    assert sum(each.outcome is Outcome.TIMEOUT for each in found) == 16
    found = records(shared("accounting/ncar-pbspro.scrubbed.pbs"))
    assert len({each.job for each in found}) == 4 and [each.run_s for each in found] == [0, 0, 216, 19, 2007]


def test_exported_csv_reads_back_even_with_other_headings():
    jobs = [Record("1", submitted=T + 0.5, cpus=2, cpu_s=9.5, exit_code=-3, name='=a,"b"\nc'), Record("2", ended=T)]
    header, _, body = "".join(csv_lines(jobs)).partition("\n")
    assert records(f"{header}\n{body}") == records(f"{header.upper().replace('_', ' ')}\n{body}") == jobs


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("\n\n", "empty"),
        ("Dear all,\n", "not an accounting log"),
        ('{"meta": {}, "jobs": []}', "sacct --parsable2"),
        (" ID     OWNER   SUBMITTED\n", "condor_history -long"),
        (b"PK\x03\x04", "workbook"),
        ("JobID|Submit\n".encode("utf-16"), "UTF-16"),
        (gzip.compress(long(AD).encode())[:-20], "cut short"),
        ("x" * (lines.MAX_LINE + 1), "longer than"),
        (gzip.compress(long(AD).encode() + (b"x" * 99_999 + b"\n") * 400), "unpacks to over"),
    ],
    ids=lambda value: value if len(value) < 25 and isinstance(value, str) else "",
)
def test_a_file_that_is_no_log_is_refused_with_the_cause(data, cause):
    with pytest.raises(UnreadableLog, match=cause):
        entries(data)


@pytest.mark.parametrize(
    "text",
    [
        pbs(f"E;1.s;{RAN} resources_used.walltime={T}"),
        long(AD | {"RemoteWallClockTime": T}),
        long(AD | {"JobStatus": 2, "RemoteWallClockTime": 1e14}),
        "job,outcome,submitted,run_s\n1,completed,2024-03-01T10:00:00Z,1e14\n",
        "JobID|State|Start|Elapsed\n1|RUNNING|2024-03-01T10:00:00|999999999:00:00\n",
        "JobID|Start|End|Elapsed\n1|2024-03-01T10:00:00|2024-03-01T10:00:00|49710-06:28:06\n",
    ],
)
def test_a_run_time_that_cannot_be_true_is_listed_and_not_charged(text):
    (row,) = bad_rows(text)
    assert "run time" in row.cause


@pytest.mark.parametrize(
    ("text", "gpus"),
    [
        (long(AD).replace("RequestGPUs = 2", "RequestGPUs = ifThenElse(x, 1, 2)"), None),
        (json.dumps(AD | {"RequestGPUs": "/Expr(ifThenElse(x, 1, 2))/"}), None),
        (long(AD).replace("RequestGPUs = 2\n", ""), 0),
    ],
)
def test_gpus_that_an_expression_asks_for_are_unknown(text, gpus):
    assert [each.gpus for each in records(text)] == [gpus]


def test_a_traces_queues_stay_apart_when_their_names_begin_alike():
    header = "; Version: 2.2\n; Queue: 1 batch short\n; Queue: 2 batch long  \n"
    jobs = "".join(f"{each} 0 0 9 1 -1 -1 1 9 -1 1 1 1 1 {each} -1 -1 -1\n" for each in (1, 2))
    assert [each.queue for each in records(header + jobs)] == ["batch short", "batch long"]


def test_a_name_that_lists_the_columns_is_no_header_of_exported_csv():
    jobs = [Record("1", submitted=T, name="a,job,outcome,submitted,b"), Record("2", submitted=T)]
    assert records("".join(csv_lines(jobs))) == jobs
