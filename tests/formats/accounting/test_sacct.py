import csv
import gzip
import io
import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridconsole.formats.accounting import delimited, sacct
from gridconsole.formats.accounting.records import Outcome, UnreadableLog
from tests.formats.accounting.logs import at, bad_rows, entries, records
from tests.ledger.test_importing import shared

LOG = """\
JobID|JobName|User|Partition|State|ExitCode|Submit|Start|End|Elapsed|Timelimit|NCPUS|ReqTRES|AllocTRES|MaxRSS
9|fit|ann|gpu|FAILED|3:0|2024-03-13T09:00:05|2024-03-13T10:00:00|2024-03-13T13:00:00|03:00:00|1-00:00:00|4|cpu=2,mem=8G|billing=9,cpu=4,gres/gpu=1,gres/gpu:a100=1,node=1|
9.0|py|||FAILED|3:0|2024-03-13T10:00:00|2024-03-13T10:00:00|2024-03-13T13:00:00|03:00:00||4||cpu=4,node=1|2048K
10_[1,3-4%2]|many|bo|cpu|PENDING|0:0|2024-03-04T09:30:00|Unknown|Unknown|00:00:00|00:10:00|1|cpu=1,mem=1G||
"""
ROWS = [line.split("|") for line in LOG.splitlines()]
XDMOD = """jobid jobidraw cluster partition qos account group gid user uid submit eligible start end elapsed exitcode
state nnodes ncpus reqcpus reqmem reqtres alloctres timelimit nodelist jobname""".split()  # noqa: SIM905


def job(zone="UTC", **cells):
    times = {"Submit": "2024-03-01T10:00:00", "Start": "2024-03-01T10:05:00", "End": "2024-03-01T11:05:00"}
    row = {"JobID": "1", "State": "COMPLETED", **times, **cells}
    (found,) = entries(f"{'|'.join(row)}\n{'|'.join(row.values())}\n", zone=zone)
    return found


def as_csv(rows, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows)
    return file.getvalue()


def with_dates(pattern):
    return re.sub(r"(\d{4})-(\d\d)-(\d\d)T", pattern, LOG)


def aligned():
    lines = [ROWS[0], ["-" * 80] * len(ROWS[0]), *ROWS[1:]]
    return "".join(" ".join(cell.rjust(80) for cell in line) + " \n" for line in lines)


def test_a_job_takes_its_steps_memory_and_a_range_is_a_job_for_each_task():
    first, *tasks = records(LOG, zone="Europe/Berlin")
    assert (first.job, first.outcome, first.exit_code, first.name) == ("9", Outcome.FAILED, 3, "fit")
    assert (first.submitted, first.started) == (at("2024-03-13T08:00:05Z"), at("2024-03-13T09:00Z"))
    assert (first.run_s, first.time_limit_s, first.cpus, first.requested_cpus) == (10800, 86400, 4, 2)
    assert (first.gpus, first.memory_mb, first.peak_memory_mb, first.units, first.cpu_s) == (1, 8192, 2, 27, None)
    assert [(each.job, each.task, each.ran, each.started, each.run_s, each.cpus) for each in tasks] == [
        ("10", task, False, None, None, None) for task in (1, 3, 4)
    ]


SAVED = {
    "gzip": gzip.compress(LOG.encode()),
    "mark and CRLF": "\ufeff" + LOG.replace("\n", "\r\n"),
    "trailing bars": LOG.replace("\n", "|\n"),
    "tabs": LOG.replace("|", "\t"),
    "semicolons": LOG.replace("|", ";"),
    "bare commas": LOG.replace("|", ","),
    "quoted commas": as_csv(ROWS),
    "all quoted": as_csv(ROWS, delimiter=";", quoting=csv.QUOTE_ALL),
    "spaced": LOG.replace("|", " | "),
    "aligned": aligned(),
    "reversed": as_csv([row[::-1] for row in ROWS]),
    "other headings": LOG.replace("JobID", "job id").replace("Submit", "SUBMIT").replace("JobName", "job_name"),
    "title and gaps": "Jobs of March\n\n" + LOG.replace("\n", "\n||||\n\n"),
    "header again": LOG.replace("\n10_", "\n" + LOG.partition("\n")[0] + "\n10_"),
    "a line in each cell": as_csv([[line] for line in LOG.splitlines()]),
    "split at its commas": LOG.replace("\n", ",,\n"),
    "step 9.0 as 9": LOG.replace("9.0|", "9|"),
    "step 9.0 as 9,0": LOG.replace("9.0|", "9,0|"),
    "times of day": LOG.replace("|3:0|", "|03:00|").replace("|03:00:00|", "|3:00:00 AM|"),
    "space in dates": with_dates(r"\1-\2-\3 "),
    "day first": with_dates(r"\3/\2/\1 "),
    "month first": with_dates(r"\2/\3/\1 "),
    "dotted": with_dates(r"\3.\2.\1 "),
    "month by name": with_dates(r"\3 Mar \1 "),
    "epoch": re.sub(r"\d{4}-[\d-]+T[\d:]+", lambda found: f"{at(found[0] + 'Z'):.0f}", LOG),
    "serial": re.sub(r"\d{4}-[\d-]+T[\d:]+", lambda found: f"{at(found[0] + 'Z') / 86400 + 25569:.8f}", LOG),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved_it_reads_alike(way):
    assert records(SAVED[way]) == records(LOG)


def test_a_table_without_a_header_needs_its_columns():
    body = LOG.partition("\n")[2]
    assert records(body, columns=ROWS[0]) == records(LOG, columns=["JobID", "End"]) == records(LOG)
    with pytest.raises(UnreadableLog, match=r"first row has 15 values.*--columns"):
        entries(body)
    with pytest.raises(UnreadableLog, match="16 columns were named"):
        entries(body, columns=[*ROWS[0], "Comment"])


def test_dates_that_could_be_either_way_round_are_refused():
    with pytest.raises(UnreadableLog, match="its day or its month first"):
        entries(with_dates(r"\3/\2/\1 ").replace("13/03", "12/03"))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"Submit": "13/03/2024 10:00"}, "submit is '13/03/2024 10:00', which has no seconds"),
        ({"Submit": "2024-03-01T10:00"}, "has no seconds"),
        ({"Start": "2024-02-30T10:00:00"}, "not a date and time"),
        ({"Start": "1 March 10:00:00"}, "not a date and time"),
        ({"End": "9999-01-01T00:00:00"}, "out of range"),
        ({"End": "2024-03-01T09:00:00"}, "ends before it starts"),
        ({"Elapsed": "0.04166"}, "keep the column as text"),
        ({"Elapsed": "1:00"}, "keep the column as text"),
        ({"JobID": "4.39744E+07"}, "rounded by a spreadsheet"),
        ({"JobID": "12_[0,2,4,6+"}, "SLURM_BITSTR_LEN=0"),
        ({"JobID": "12_[0-999999999]"}, "over 4,000,001 tasks"),
        ({"State": "DONE"}, "not one of Slurm's states"),
        ({"NCPUS": "-1"}, "not a count"),
    ],
)
def test_a_row_that_cannot_be_read_says_why(cells, cause):
    assert job(**cells).line == 2 and cause in job(**cells).cause


def test_a_bad_row_loses_no_other():
    log = LOG.replace("\n10_", "\n11|cut\n10_")
    assert bad_rows(log) == [(4, "has 2 values for 15 columns")] and len(entries(log)) == 5


@pytest.mark.parametrize("name", ["a | b", '"open', 'say "a|b"', "jobid|user|x"])
def test_a_name_may_hold_anything(name):
    assert [each.name for each in records(LOG.replace("|fit|", f"|{name}|"))][:2] == [name, "many"]


@pytest.mark.parametrize(
    ("cells", "want"),
    [
        ({"Suspended": "00:15:00"}, {"run_s": 2700}),
        ({"Suspended": "00:15:00", "Elapsed": "00:45:00"}, {"run_s": 2700}),
        ({"ElapsedRaw": "3,600", "TimelimitRaw": "90"}, {"run_s": 3600, "time_limit_s": 5400}),
        ({"Timelimit": "UNLIMITED"}, {"time_limit_s": None, "took_default": None, "gpus": None, "cpus": None}),
        ({"Timelimit": "Partition_Limit"}, {"time_limit_s": None, "took_default": True}),
        ({"AllocTRES": "cpu=2,gres/gpu:a=1,gres/gpu:b=2,gres/gpumem=9"}, {"gpus": 3, "cpus": 2}),
        ({"AllocTRES": "cpu=2,mem=0"}, {"gpus": 0, "memory_mb": None}),
        ({"ReqGRES": "gpu:v100:2", "NNodes": "2"}, {"gpus": 4}),
        ({"ReqMem": "2Gc", "NCPUS": "2K"}, {"memory_mb": 2048 * 2048}),
        ({"ReqMem": "500Mn", "NNodes": "3"}, {"memory_mb": 1500}),
        ({"TotalCPU": "01:02.500"}, {"cpu_s": 62.5}),
        ({"TotalCPU": "00:00:00"}, {"cpu_s": None}),
        ({"JobID": "43,974,388", "User": "ann"}, {"job": "43974388"}),
        ({"JobID": "7+1"}, {"job": "7+1"}),
        ({"State": "CANCELLED by 7", "End": "2024-03-01T10:05:00"}, {"ran": False, "started": None, "run_s": None}),
        ({"State": "CANCELLED", "End": "2024-03-01T10:05:00", "NodeList": "n1"}, {"ran": True, "run_s": 0}),
        ({"State": "FAILED", "End": "2024-03-01T10:05:00", "ExitCode": "0:11"}, {"ran": True, "exit_code": 139}),
        ({"State": "FAILED", "End": "2024-03-01T10:05:00", "AllocTRES": ""}, {"ran": False, "started": None}),
        ({"State": "RUNNING", "End": "Unknown", "ExitCode": "0:0"}, {"run_s": None, "exit_code": None}),
    ],
)
def test_what_a_cell_means(cells, want):
    assert {name: getattr(job(**cells), name) for name in want} == want


def test_elapsed_time_tells_which_of_a_repeated_hour_was_meant():
    times = {"Submit": "2024-10-27T01:30:00", "Start": "2024-10-27T02:30:00", "End": "2024-10-27T03:30:00"}
    waits = [job("Europe/Berlin", **times, Elapsed=f"0{hours}:00:00") for hours in (2, 1)]
    assert [(each.started - each.submitted) / 3600 for each in waits] == [1, 2]


def test_steps_tell_how_busy_the_gpus_were():
    log = "JobID|State|Start|End|AllocTRES|TRESUsageInTot\n" + "".join(
        f"{id}|COMPLETED|2024-03-01T10:00:00|2024-03-01T11:00:00|gres/gpu=2|{used}\n"
        for id, used in (("1", ""), ("1.batch", "cpu=00:01:00,gres/gpuutil=50,mem=3G"), ("1.extern", "mem=0"))
    )
    assert [(each.gpu_busy, each.peak_memory_mb) for each in records(log)] == [(0.25, 3072)]


@given(st.integers(0, len(LOG)), st.integers(0, 12), st.text('|,;"\n-:.[]+=0 9e²', max_size=6))
def test_no_damage_makes_it_crash(place, cut, text):
    try:
        assert len(entries(LOG[:place] + text + LOG[place + cut :])) < 100_000
    except UnreadableLog as error:
        assert str(error)


def test_the_page_and_the_manual_ask_for_the_same_fields():
    for name in ("templates/ledger/import.html", "docs/accounting-logs.md"):
        assert sacct.FIELDS in (Path(__file__).parents[3] / name).read_text()


def test_real_dumps():
    found = records(shared("accounting/sacct-P.txt"))
    assert found == records(shared("accounting/sacct-p-trailing.txt"))
    want = {"cancelled": 13, "completed": 6, "failed": 3, "pending": 6, "running": 1, "timeout": 1}
    assert Counter(each.outcome.word for each in found) == want and sum(each.ran for each in found) == 12
    assert "fit model | pass 2" in [each.name for each in found]
    assert [each.run_s for each in records(shared("accounting/slurm2sql.sacct"))] == [12805, 17]
    found = records(shared("accounting/xdmod-pozidriv.sacct.gz"), columns=XDMOD)
    assert Counter(each.ran for each in found) == {True: 11285, False: 419}
    with pytest.raises(UnreadableLog, match=r"no Submit, Start or End column.*--format JobID"):
        entries(shared("accounting/sacct-default.txt"))


def test_a_step_that_lost_its_suffix_is_no_job_wherever_sorting_puts_it():
    header, first, step, tasks = LOG.replace("9.0|", "9|").splitlines()
    for rows in (first, tasks, step), (step, first, tasks):
        assert Counter(each.job for each in records("\n".join([header, *rows]))) == {"9": 1, "10": 3}


def test_jobs_are_not_taken_for_steps_because_a_column_was_emptied():
    log = "JobID|User|Partition|Submit|Start\n" + "".join(f"{id}|||2024-03-01T10:00:00|Unknown\n" for id in (1, 2))
    assert [each.job for each in records(log)] == ["1", "2"]


@pytest.mark.parametrize("name", ['{"a": 1, "job_id": 2, "user": 3}', "sacct -o Start,JobID,User,State"])
def test_a_row_that_mentions_columns_is_no_header(name):
    assert [each.name for each in records(LOG.replace("|fit|", f"|{name}|"))] == [name, *["many"] * 3]


@pytest.mark.parametrize("end", ["", "|"])
@pytest.mark.parametrize("has_header", [True, False])
def test_a_separator_in_a_name_moves_no_text_into_the_next_column(end, has_header):
    columns = ["JobID", "Submit", "JobName", "User", "Account", "MaxRSS"]
    rows = [f"{id}|2024-03-01T10:00:00|{name}|ann|physics|" for id, name in enumerate(["a|b", "c", "d"])]
    found = records(f"{'|'.join(columns)}\n" * has_header + "".join(f"{line}{end}\n" for line in rows), columns=columns)
    assert [(each.name, each.user, each.project) for each in found] == [
        (name, "ann", "physics") for name in ("a|b", "c", "d")
    ]


@pytest.mark.parametrize("point", ".,")
def test_serial_dates_at_round_times_are_read_if_the_file_kept_its_decimals(point):
    log = "JobID;Submit;Start;End\n1;45364;45364.5;45364.5025\n".replace(".", point)
    assert len(bad_rows(log)) == 1
    first, _ = records(log + "2;45364.37505787;45364.5;45365\n".replace(".", point))
    assert (first.submitted, first.started, first.run_s) == (at("2024-03-13T00:00Z"), at("2024-03-13T12:00Z"), 216)


def test_a_file_that_turns_out_cut_short_while_reading_ahead_is_refused():
    def lines():
        yield from enumerate(["JobID,Submit,JobName", '1,2024-03-01T10:00:00,"open'], 1)
        raise UnreadableLog("cut short")

    with pytest.raises(UnreadableLog, match="cut short"):
        list(delimited.Table(lines(), sacct.KIND))
