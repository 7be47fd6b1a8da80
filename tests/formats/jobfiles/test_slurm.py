import contextlib
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridconsole import classad, protocol
from gridconsole.formats.jobfiles import slurm
from gridconsole.formats.jobfiles.reading import MAX_SCRIPT_BYTES, JobFileError
from gridconsole.formats.jobfiles.slurm import options, waiting
from gridconsole.formats.placeholders import fill
from gridconsole.jobs import requests
from tests.formats.jobfiles.batch_scripts import SAVED_AS, around, cases, check_case, job_of, suits


def reading(*lines, where=None, **more):
    script = "#!/bin/bash\n" + "".join(f"#SBATCH {line}\n" for line in lines) + "./run\n"
    return slurm.read(script, where or around(), **more)


def job(*lines, **more):
    return job_of(reading(*lines, **more))


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("path", cases("s"), ids=lambda path: path.stem)
def test_case(path, saved):
    check_case(slurm, path, SAVED_AS[saved](path.read_bytes()))


def test_limits_are_the_consoles():
    assert set(waiting.SIGNALS.values()) == set(protocol.SIGNALS)
    assert MAX_SCRIPT_BYTES == requests.MAX_TEXT_BYTES


def spelt(name):
    return f"--{name}=1" if name in options.GRAMMAR.valued else f"--{name}"


@pytest.mark.parametrize("name", options.IGNORED)
def test_an_ignored_option_is_a_warning_with_its_line(name):
    (warning,) = reading("-J x", spelt(name)).warnings
    assert str(warning).startswith(f"line 3: --{name} is ignored: ")


@pytest.mark.parametrize("name", [*options.REFUSED, "test-only"])
def test_one_that_would_change_the_result_is_refused(name):
    with pytest.raises(JobFileError, match=f"^line 3: --{name}: "):
        reading("-J x", spelt(name))


def test_lines_that_sbatch_passes_over_are_warned_of():
    script = "#!/bin/sh\n  #SBATCH -c 2\n#sbatch -c 3\n#PBS -N a\n#PBS -q b\n##SBATCH -c 4\ntrue\n#SBATCH -c 5\n"
    read = slurm.read(script, around())
    assert job_of(read)["cpus"] == 1
    assert [warning.line for warning in read.warnings] == [2, 3, 4, 8]
    assert "first command, on line 7" in read.warnings[-1].text


def test_the_command_line_overrides_variables_which_override_directives():
    where = around(SBATCH_PARTITION="b", SBATCH_TIMELIMIT="2", SBATCH_EXCLUSIVE="1", SBATCH_NO_REQUEUE="0")
    got = job("-p a -t 1 -J a --mem=9G", where=where, options=["-t3", "--mem-per-cpu", "1G"])
    assert (got["name"], got["queue"], got["time_limit_s"], got["memory_mb"]) == ("a", "b", 180, 1024)
    assert got["exclusive"] and "rerunnable" not in got
    with pytest.raises(JobFileError, match=r"^SBATCH_TIMELIMIT: 'soon'"):
        reading(where=around(SBATCH_TIMELIMIT="soon"))


@pytest.mark.parametrize(
    ("argv", "parts"),
    [
        ("-p gpu --time 5 -Hc2 a.sh -n 1", ("-p gpu --time 5 -Hc2", "a.sh", "-n 1")),
        ("--exclusive a.sh", ("--exclusive", "a.sh", "")),
        ("--wrap hostname --pars", ("--wrap hostname --pars", None, "")),
        ("-J x -- -odd.sh", ("-J x", "-odd.sh", "")),
    ],
)
def test_splits_a_command_line(argv, parts):
    assert slurm.split_command_line(argv.split()) == (parts[0].split(), parts[1], parts[2].split())


def test_wrap_and_what_is_asked_of_sbatch_itself():
    read = slurm.read("", around(file_name=""), options=["--wrap", "echo $HOME", "--parsable", "-W"])
    assert (job_of(read)["script"], job_of(read)["name"], read.warnings) == ("#!/bin/sh\necho $HOME\n", "wrap", [])
    assert slurm.asked_of_command("#SBATCH --pars\n", ["-QW", "-c2"]) == {"parsable", "quiet", "wait"}
    with pytest.raises(JobFileError, match="together with a script"):
        reading(options=["--wrap=true"])


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("--signal=USR2@90", {"time_warning": {"signal": "USR2", "before_s": 90, "to": "children"}}),
        ("--signal=B:SIGTERM", {"time_warning": {"signal": "TERM", "before_s": 60, "to": "command"}}),
        ("--signal=10@0", {"time_warning": {"signal": "USR1", "before_s": 1, "to": "children"}}),
        ("--mail-type=fail --mail-type=BEGIN", {"notify": ["failed"]}),
        ("--mail-type=ALL", {"notify": ["completed", "failed", "cancelled"]}),
        ("--mail-type=NONE", {"notify": []}),
        ("-H --nice", {"hold": True, "priority": -100}),
        ("--nice=99999", {"priority": -1000}),
        ("-L MATLAB@db:2,ansys --tmp=2G", {"resources": {"matlab": 2, "ansys": 1}, "disk_mb": 2048}),
        ("--gres=gpu:A100:2", {"gpus": 2, "gpu_model": "A100"}),
        ("--gpus-per-task=t4:1 -n 2", {"gpus": 2, "gpu_model": "t4"}),
        ("-n 4 --ntasks-per-gpu=2", {"gpus": 2, "cpus": 4}),
        ("--mem=0", {"exclusive": True, "memory_mb": None}),
        ("-D ../runs -i in_%x --open-mode=append", {"cwd": "/data/runs", "stdin": "in_job.sh", "append": True}),
        ("-D /runs", {"cwd_fallback": None}),
        ("-a 1-9%3 -p small,wide", {"cwd": "/data/ada", "cwd_fallback": True, "max_running": 3, "queue": "small"}),
        ("-d 7", {"after": [{"job": 7, "when": "ended"}], "after_any": False, "cancel_if_stranded": False}),
        ("-d aftercorr:7", {"after": [{"job": 7, "when": "succeeded", "by_task": True}]}),
        (
            "-d afterok:7_4:8,after:9 --kill-on-invalid-dep=yes",
            {
                "after": [
                    {"job": 7, "when": "succeeded", "task": 4},
                    {"job": 8, "when": "succeeded"},
                    {"job": 9, "when": "started"},
                ],
                "cancel_if_stranded": True,
            },
        ),
        (
            "-d afternotok:7?afterany:8",
            {"after": [{"job": 7, "when": "failed"}, {"job": 8, "when": "ended"}], "after_any": True},
        ),
    ],
)
def test_understands(line, fields):
    got = job(line)
    assert {name: got.get(name) for name in fields} == fields


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--partiton=a", "Did you mean --partition"),
        ("\N{EN DASH}time=5", "Type its dashes"),
        ("-c $N", "Variables are not expanded"),
        ("-n 1 : -n 2", "heterogeneous"),
        ("--gres=mps:50", "only gpu"),
        ("--gres=gpu:a:1 --gpus=b:1", "one type of GPU"),
        ("--signal=KILL", "must be one of"),
        ("-d afterok:1,after:2?after:3", "cannot be mixed"),
        ("-d after:1+10", "delay"),
        ("-d singleton", "singleton"),
        ("-b now+1fortnight", "not a time"),
        ("-b 25:00", "not a time"),
        ("-t 60 --deadline=now+10minutes", "could not finish"),
        ("-N 2 -C [a|b]", "must agree"),
        ("-N 2 -C a*1", "count of nodes"),
        ("-C a&", "joined by"),
        ("-x n[1-999999999]", "at most 5,000 nodes"),
        ("-F hosts", "cannot read 'hosts'"),
        ("-a 1-3 -o %b.out", "%b"),
        pytest.param("-o " + "%x" * 3000, "at most 4,096", id="long path"),
    ],
)
def test_refuses(line, message):
    with pytest.raises(JobFileError, match=f"^line 2: .*{message}"):
        reading(line)


def test_singleton_waits_for_the_jobs_of_that_name():
    got = job("-J nightly -d singleton", namesakes={"nightly": [4, 6]}.get)
    assert got["after"] == [{"job": 4, "when": "ended"}, {"job": 6, "when": "ended"}]


def test_times_are_in_the_submitters_zone_and_a_deadline_removes_what_cannot_finish():
    got = job("-b 2090-07-01T09:00 --deadline=2090-07-01T12:00 -t 60", where=around(TZ="Asia/Tokyo"))
    assert (got["start_after"], got["deadline"]) == ("2090-07-01T09:00:00+09:00", "2090-07-01T12:00:00+09:00")
    last_start = int(datetime.fromisoformat("2090-07-01T11:00+09:00").timestamp())

    def removes(status, now):
        task = {"jobstatus": status, "servertime": now}
        return classad.parse(got["periodic_remove"]).evaluate(task)

    assert [removes(1, last_start), removes(1, last_start + 1), removes(2, last_start + 1)] == [False, True, False]


def test_chooses_nodes_by_name_and_feature():
    got = job("-C (intel|amd)&ib -x gpu[08-10],old")
    assert suits(got, Machine="gpu11", Features="IB,amd")
    assert not suits(got, Machine="gpu09", Features="ib,amd")
    assert not suits(got, Machine="gpu11", Features="amd")
    assert not suits(got, Machine="gpu11")
    listed = job("-F hosts", where=around(files={"hosts": b"r1n[1-2] # new\r\nr1n2\r\n"}))
    assert listed["nodes"] == 2 and suits(listed, Machine="r1n2") and not suits(listed, Machine="r1n3")


def test_elements_of_an_array_have_ids_and_files_of_their_own():
    got = job("-a 0-11 -o %j.out")
    values = [{"job": job_id, "task": task} for job_id in (1, 11) for task in range(12)]
    ids = [fill(got["env"]["SLURM_JOB_ID"], each) for each in values]
    assert len(set(map(int, ids))) == 24
    assert [fill(got["stdout"], each) for each in values] == [f"{each}.out" for each in ids]


def test_carried_text_is_not_taken_for_placeholders():
    got = job("-J %{job} -o %x%%{task}", where=around(folder="/a/%{user}", PROMPT="%{node}"))
    values = {"job": 1, "task": 2, "user": "u", "node": "n"}
    assert [fill(each, values) for each in (got["stdout"], got["cwd"], got["env"]["PROMPT"])] == [
        "%{job}%{task}",
        "/a/%{user}",
        "%{node}",
    ]


def test_a_job_submitted_by_another_does_not_inherit_its_description():
    env = job(where=around(SLURM_JOB_ID="5", SLURM_ARRAY_TASK_ID="3", SLURM_NTASKS="8", PATH="/bin"))["env"]
    assert env["PATH"] == "/bin" and not {"SLURM_ARRAY_TASK_ID", "SLURM_NTASKS"} & env.keys()


def test_export_file():
    env = job("--export-file=vars", where=around(files={"vars": b"A=1,2\0B=x\ny\0"}, C="3"))["env"]
    assert (env["A"], env["B"], env.get("C")) == ("1,2", "x\ny", None)


def test_without_a_folder_it_runs_in_scratch_and_keeps_what_it_makes():
    pasted = around(folder="", file_name="")
    got = job(where=pasted)
    assert ("cwd" in got, got["keep_changed"], got["env"]["SLURM_SUBMIT_DIR"]) == (False, True, "%{scratch}")
    with pytest.raises(JobFileError, match="absolute"):
        reading("-D runs", where=pasted)


def test_a_huge_script_is_refused_and_endless_warnings_are_cut_short():
    with pytest.raises(JobFileError, match="at most 256 KiB"):
        slurm.read("#" * 300_000, around())
    warnings = reading(*["--qos=a"] * 500).warnings
    assert (len(warnings), warnings[-1].text) == (101, "400 more warnings from here on")


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(sorted(options.UNDERSTOOD)), st.text("012:-,%[]a?_@*&=", max_size=6))))
def test_any_values_are_read_or_refused(pairs):
    with contextlib.suppress(JobFileError):
        assert reading(*(f"--{name}={value}" for name, value in pairs[:3])).steps[0].job["cpus"] >= 1
