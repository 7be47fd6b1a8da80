"""What a submit file becomes here. `test_htcondor_answers.py` covers the language itself."""

import re

import pytest

from gridconsole import classad
from gridconsole.formats.jobfiles import detect
from gridconsole.formats.jobfiles.htcondor import budget
from gridconsole.formats.jobfiles.htcondor.commands import IGNORED, REFUSED
from gridconsole.formats.jobfiles.reading import JobFileError
from tests.formats.jobfiles.submit_files import around, as_they_run, read, warnings_of

ECHO = "executable = /bin/echo\n"


def echo(lines, queue="queue", *more, **options):
    return read(f"{ECHO}{lines}\n{queue}\n", *more, **options)


def job_of(reading):
    (step,) = reading.steps
    return step.job


def arguments_of(reading):
    return [task["command"][1:] for task in as_they_run(reading)]


def sent(task):
    return {each["path"]: each["source"] for each in task["inputs"]}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("executable = a\nqueue", "htcondor"),
        ("#!/usr/bin/env condor_submit\n\nExecutable = /bin/sh\nQueue\n", "htcondor"),
        ("include : common.sub\nqueue 3\n", "htcondor"),
        ("executable = a\narguments = b\n", "htcondor"),
        ("exectuable = a\nqueue\n", "htcondor"),
        ("executable=./a\nqueue=long\n$executable --queue $queue\n", "script"),
        ("#PBS -q long\nexecutable=./a\n$executable\n", "pbs"),
        ("#!/bin/sh\ncat >job <<E\nexecutable = a\nqueue\nE\n", "script"),
        ("job = a b\nexecutable = a\nqueue\n", "htcondor"),
    ],
)
def test_it_is_told_from_scripts_by_its_content(text, kind):
    assert detect.format_of(text) == kind


def test_tasks_that_differ_only_by_their_number_are_one_request_however_many():
    job = job_of(echo("arguments = $(Step) $INT(Process,%07d)\noutput = o.$(Cluster).$(Process)", "queue 10000000"))
    assert (job["task_count"], job["command"][1:]) == (10_000_000, ["%{task}", "%{task:7}"])
    assert job["stdout"] == "o.%{job}.%{task}" and "groups" not in job


def test_groups_hold_only_what_differs():
    lines = 'arguments = go\nenvironment = "A=1 B=$(x)"\ntransfer_input_files = all.db, $(x).in'
    job = job_of(echo(lines, "queue 2 x in (a b)"))
    assert job["env"] == {"A": "1"} and sent(job) == {"all.db": "/data/ada/all.db"}
    assert job["groups"] == [
        {"count": 2, "env": {"B": x}, "inputs": [{"source": f"/data/ada/{x}.in", "path": f"{x}.in"}]} for x in "ab"
    ]


def test_tasks_that_ask_for_other_amounts_are_parts_of_the_same_cluster():
    first, second = echo("request_memory = $(m)", "queue m in (1G 2G 1G)").steps
    assert (first.job["indices"], first.job["memory_mb"], first.part_of) == ("0,2", 1024, "")
    assert (second.job["indices"], second.job["memory_mb"], second.part_of) == ("1", 2048, first.name)


def test_a_later_task_does_not_inherit_an_output_file_that_was_unset():
    assert [task.get("stdout") for task in as_they_run(echo("output = o\nqueue\noutput ="))] == ["o", None]


def test_each_task_draws_its_own_random_number():
    drawn = {int(word) for (word,) in arguments_of(echo("arguments = $RANDOM_INTEGER(0,1000000000,2)", "queue 20"))}
    assert len(drawn) > 15 and not any(each % 2 for each in drawn)


def test_match_time_macros_that_need_no_machine_are_filled_in():
    reading = echo("arguments = $$([$(Process) + 1]) $$([ProcId * 2]) $$(CondorScratchDir) $$(Machine)", "queue 2")
    assert arguments_of(reading) == [["1", "0", "/scratch", "n1"], ["2", "2", "/scratch", "n1"]]


def test_a_shells_substitution_is_left_for_the_shell():
    assert job_of(read("shell = echo $(date +%s) $(DOLLAR)(id)\nqueue"))["command"][2] == "echo $(date +%s) $(id)"


def test_env_knows_the_submitter_and_warns_of_what_is_not_set():
    reading = echo("arguments = $ENV(PWD) $ENV(USER) $ENV(NOPE)")
    assert arguments_of(reading) == [["/data/ada", "ada", "UNDEFINED"]]
    assert warnings_of(reading) == ["line 2: arguments: $ENV(NOPE) is not set, so it gives UNDEFINED"]


def test_variables_are_carried_only_when_asked_and_arrive_as_they_are():
    env = {"A": "%{task}", "B": "2"}
    assert as_they_run(echo("", env=env))[0]["env"] == {}
    assert as_they_run(echo("getenv = True\nenvironment = B=3", env=env))[0]["env"] == {"A": "%{task}", "B": "3"}


def test_definitions_come_before_the_file_and_commands_override_it():
    lines = "if defined a\n b = $(a)\nendif\nc = file\nd = file\narguments = $(b) $(c) $(d)"
    assert arguments_of(echo(lines, definitions=["a=1", "c=mine"], commands=["d = mine"])) == [["1", "file", "mine"]]


def test_the_command_line_can_give_the_queue_statement_that_the_file_lacks():
    assert arguments_of(read(f"{ECHO}arguments = $(x)", queue="x in a b")) == [["a"], ["b"]]
    assert job_of(read(ECHO, commands=["queue 3"]))["task_count"] == 3
    with pytest.raises(JobFileError, match="line 2: the file has a queue statement"):
        read(f"{ECHO}queue", queue="2")


def test_the_file_that_dask_jobqueue_writes():
    reading = read("""#!/usr/bin/env condor_submit
        MY.DaskWorkerName = "htcondor--$F(MY.JobId)--"
        RequestCpus = MY.DaskWorkerCores
        RequestMemory = floor(MY.DaskWorkerMemory / 1048576)
        RequestDisk = floor(MY.DaskWorkerDisk / 1024)
        MY.JobId = "$(ClusterId).$(ProcId)"
        MY.DaskWorkerCores = 2
        MY.DaskWorkerMemory = 2000000000
        MY.DaskWorkerDisk = 100000000
        Environment = "JOB_ID=$F(MY.JobId)"
        Arguments = "-c 'python -m worker'"
        Executable = /bin/sh
        Queue""")
    (task,) = as_they_run(reading)
    assert (task["cpus"], task["memory_mb"], task["disk_mb"], task["env"]) == (2, 1907, 96, {"JOB_ID": "1.0"})
    assert classad.parse(task["attributes"]["DaskWorkerName"]).evaluate({"clusterid": 7}) == "htcondor--7.0--"
    assert not reading.warnings


class TestFiles:
    def test_with_nothing_listed_it_runs_in_its_folder_or_else_in_scratch(self):
        (task,) = as_they_run(read("executable = bin/run\ninput = in/a\nqueue"))
        assert (task["cwd"], task["cwd_fallback"], task["results_to"]) == ("/data/ada", True, "/data/ada")
        assert (task["command"], task["stdin"], task["keep_changed"]) == (["./bin/run"], "in/a", True)
        assert sent(task) == {"bin/run": "/data/ada/bin/run", "in/a": "/data/ada/in/a"}

    def test_with_transfer_off_it_needs_its_folder_and_sends_nothing(self):
        job = job_of(read("executable = run\ninitialdir = d\nshould_transfer_files = NO\nqueue", {"d/a": ""}))
        assert (job["command"], job["cwd"]) == (["/data/ada/run"], "/data/ada/d")
        assert not job.keys() & {"cwd_fallback", "inputs", "keep_changed", "results_to"}

    def test_inputs_start_from_initialdir_and_the_executable_does_not(self):
        lines = "executable = bin/run\ninitialdir = r$(Process)\ntransfer_input_files = in/a, ../b, lib, cfg/\nqueue 2"
        task = as_they_run(read(lines, {"r0/a": "", "r1/a": ""}))[1]
        assert (task["command"], task["results_to"], task.get("cwd")) == (["./run"], "/data/ada/r1", None)
        assert sent(task) == {
            "run": "/data/ada/bin/run",
            "a": "/data/ada/r1/in/a",
            "b": "/data/ada/b",
            "lib": "/data/ada/r1/lib",
            ".": "/data/ada/r1/cfg",
        }

    @pytest.mark.parametrize(
        ("path", "more", "command", "is_sent"),
        [
            ("/usr/bin/python3", "should_transfer_files = YES", "/usr/bin/python3", False),
            ("/home/ada/run", "should_transfer_files = YES", "./run", True),
            ("/home/ada/venv/bin/python", "transfer_input_files = a", "/home/ada/venv/bin/python", False),
            ("/data/ada/run", "", "./run", True),
            ("run", "initialdir = d", "/scratch/run", True),
            ("run", "transfer_executable = false", "./run", False),
            ("python3", "transfer_executable = false", "python3", False),
        ],
    )
    def test_which_executables_are_sent(self, path, more, command, is_sent):
        (task,) = as_they_run(read(f"executable = {path}\n{more}\nqueue", {"run": "", "d/a": ""}))
        assert (task["command"], any(each.get("executable") for each in task["inputs"])) == ([command], is_sent)

    def test_outputs_lose_their_folders_and_are_remapped(self):
        job = job_of(echo('transfer_output_files = a, d/b, e/, f\ntransfer_output_remaps = "f = /x/f\\;$(Process)"'))
        assert job["outputs"] == [
            {"path": "a"},
            {"path": "d/b", "to": "b"},
            {"path": "e", "to": "."},
            {"path": "f", "to": "/x/f;%{task}"},
        ]
        assert "keep_changed" not in job

    def test_relative_paths_can_be_preserved(self):
        job = job_of(
            echo("preserve_relative_paths = true\ntransfer_input_files = d/a, /x/b\ntransfer_output_files = d/c")
        )
        assert (list(sent(job)), job["outputs"]) == (["d/a", "b"], [{"path": "d/c"}])

    def test_a_remap_alone_still_keeps_every_new_file(self):
        job = job_of(echo('transfer_output_remaps = "a=out/a"'))
        assert job["keep_changed"] and job["outputs"] == [{"path": "a", "to": "out/a", "optional": True}]

    def test_an_empty_list_keeps_nothing(self):
        assert not job_of(echo('transfer_output_files = ""')).keys() & {"outputs", "keep_changed"}

    def test_without_a_folder_it_runs_in_scratch(self):
        job = job_of(read("executable = run\noutput = o\nqueue", folder=""))
        assert sent(job) == {"run": "run"} and job["keep_changed"] and not job.keys() & {"cwd", "results_to"}


@pytest.mark.parametrize(
    ("lines", "fields"),
    [
        ("hold = true\nmax_materialize = 4", {"hold": True, "max_running": 4}),
        ("deferral_time = 1900000000", {"start_after": "2030-03-17T17:46:40+00:00"}),
        ("allowed_job_duration = 50\nallowed_execute_duration = 60", {"time_limit_s": 50}),
        ("notification = Never", {"notify": []}),
        ("notification = Error", {"notify": ["failed"]}),
        ("notification = Complete", {"notify": ["completed", "failed", "cancelled"]}),
        ("concurrency_limits = Matlab:2, db\nrequest_fpga = 1", {"resources": {"matlab": 2, "db": 1, "fpga": 1}}),
        ("request_gpus = 1\ngpus_minimum_memory = 16G", {"gpus": 1, "gpu_memory_mb": 16384}),
        ("on_exit_remove = true\non_exit_hold = false", {"retries": None}),
        ("on_exit_remove = ExitCode =?= 0 || NumJobStarts >= 4", {"retries": 3}),
        ("on_exit_remove = ExitCode == 0\nmax_retries = 5", {"retries": 5}),
        ("noop_job = true", {"command": ["true"]}),
        ("stream_output = true\nstream_error = false\noutput = o", {"stdout": "o"}),
        ('periodic_remove = Tag == "x"\n+Tag = "x"', {"periodic_remove": 'Tag == "x"'}),
        ("checkpoint_exit_code = 85", {"checkpoint": {"files": ["*"], "exit_code": 85}, "cwd": None}),
        (
            "when_to_transfer_output = ON_EXIT_OR_EVICT\ntransfer_checkpoint_files = s.$(Process), d/\n"
            "kill_sig = SIGUSR1\njob_max_vacate_time = 90",
            {"checkpoint": {"files": ["s.%{task}", "d"], "signal": "USR1", "grace_s": 90}},
        ),
    ],
)
def test_commands_become_fields_without_a_warning(lines, fields):
    reading = echo(lines)
    assert {name: job_of(reading).get(name) for name in fields} == fields and not reading.warnings


@pytest.mark.parametrize(
    ("capability", "model", "suits"), [(8.0, "A100", True), (7.0, "A100", False), (8.0, "T4", False)]
)
def test_what_is_asked_of_a_gpu_is_asked_of_the_slot(capability, model, suits):
    lines = (
        'request_gpus = 1\ngpus_minimum_capability = 7.5\nrequire_gpus = DeviceName == "A100"\nrequirements = a || b'
    )
    slot = {"gpus_capability": capability, "gpus_devicename": model, "a": True}
    assert classad.parse(job_of(echo(lines))["requirements"]).evaluate({}, slot) is suits


@pytest.mark.parametrize(
    ("line", "words"),
    [
        *((f"{name} = $(x)", f"{name} is ignored: ") for name in IGNORED),
        ("requirments = true", "requirments is ignored: no task uses it, as a command or as a"),
        ("outptu = o", "Did you mean output?"),
        ("universe = local", "runs on a node"),
        ("priority = 5000", "taken as 1000"),
        ("max_retries = 500", "at most 100 times"),
        ("retry_until = 3", "whatever its exit code"),
        ("on_exit_remove = ExitBySignal == false && ExitCode == 0", "at most 100 times"),
        ("on_exit_hold = ExitCode != 0", "stays failed"),
        ("periodic_hold = MemoryUsage > RequestMemory", "have no MemoryUsage"),
        ("request_memory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage * 2, 900)", "worked out once"),
        ("gpus_minimum_capability = 8", "no GPU is asked for"),
        ("kill_sig = SIGINT", "only with checkpoint_exit_code"),
        ("batch_name = run_$(Cluster)", "are left out"),
        ("initialdir = typo", "no such folder"),
        ("when_to_transfer_output = ON_SUCCESS", "comes back too"),
        ("warning : mind the $(x)", "mind the gap"),
        ("queue 0", "adds no task"),
    ],
)
def test_what_is_not_done_as_asked_is_a_warning_with_its_line(line, words):
    (warning,) = warnings_of(echo(f"x = gap\n{line}\narguments = $(x)"))
    assert warning.startswith("line 3: ") and words in warning


def test_a_command_after_the_last_queue_statement_is_a_warning():
    assert warnings_of(echo("", "queue\nrequest_cpus = 2"))[0].startswith("line 4: request_cpus is ignored")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        *((f"{name} = x", f"{name}: ") for name in REFUSED),
        ("universe = docker", "docker_image"),
        ("universe = parallel", "--nodes"),
        ("success_exit_code = 3", "only 0"),
        ("on_exit_remove = false", "max_retries"),
        ("on_exit_remove = ExitCode != 42", "max_retries"),
        ("on_exit_remove = ExitBySignal == false", "signal"),
        ("on_exit_hold = true", "succeeded"),
        ("transfer_input_files = osdf:///a/$(Process)", "'osdf:///a/$(Process)' is a URL"),
        ('transfer_output_remaps = "a = s3://b/c"', "URL"),
        ('transfer_output_remaps = "a"', "NAME = NEW NAME"),
        ("transfer_output_files = ../a", "outside"),
        ("transfer_input_files = in.$(Cluster)", "no value until"),
        ("arguments = $$(OpSys)", "_CONDOR_MACHINE_AD"),
        ("request_cpus = TARGET.Cpus", "before the job runs"),
        ('+Owner = "root"', "set by gridconsole"),
        ("checkpoint_exit_code = 0", "1 to 255"),
        ("include : touch made |", "no command is run"),
        ("include command : touch made", "no command is run"),
        ("queue x from touch made |", "no command is run"),
        ("use feature : GPUs", "configuration"),
        ("arguments = $(a)\na = $(b)\nb = $(a)", "a → b → a"),
    ],
)
def test_what_would_change_the_result_is_refused_with_its_line(line, words):
    with pytest.raises(JobFileError, match=r"^line 2: ") as refusal:
        echo(line)
    assert words in str(refusal.value) and "x00" not in repr(refusal.value)


def test_trouble_in_another_file_names_that_file():
    with pytest.raises(JobFileError, match=r"^inc/more, line 2: request_cpus"):
        echo("include : inc/more", "queue", {"inc/more": "\nrequest_cpus = many"})


def test_items_may_be_saved_on_windows():
    reading = echo("arguments = $(b)", "queue a, b from rows", {"rows": "\ufeff1, x\r\n2, y\r\n\r\n"})
    assert arguments_of(reading) == [["x"], ["y"]]


def test_a_file_without_a_queue_statement_is_refused():
    with pytest.raises(JobFileError, match="no queue statement"):
        detect.read(ECHO.encode(), around())


class TestLimits:
    def doubling(self, leaf, levels):
        return f"m0 = {leaf}\n" + "".join(f"m{n + 1} = $(m{n})$(m{n})\n" for n in range(levels))

    def test_macros_cannot_grow_without_end(self):
        with pytest.raises(JobFileError, match="at most 256 KiB"):
            echo(self.doubling("x", 30) + "arguments = $(m30)")

    def test_a_macro_is_expanded_once_however_often_it_is_named(self):
        assert arguments_of(echo(self.doubling("$(none)", 30) + "arguments = a$(m30)")) == [["a"]]

    @pytest.mark.parametrize(
        ("lines", "queue", "words"),
        [
            ("arguments = " + "$(a:" * 5000 + ")" * 5000, "queue", "nested at most 32"),
            ("a = xx\n" + "a = $(a)$(a)\n" * 40, "queue", "at most 256 KiB"),
            ("include : loop", "queue", "nested at most 10"),
            ("", "queue 10000001", "at most 10,000,000 tasks"),
            ("n = $(Process) + 1\narguments = $INT(n)", "queue 100001", "at most 100,000 tasks"),
            ("", "queue x from rows", "at most 100,000 tasks"),
            ("transfer_input_files = " + ",".join(map(str, range(1001))), "queue", "at most 1,000 inputs"),
        ],
        ids=lambda value: value[:20],
    )
    def test_past_a_limit_it_is_refused(self, lines, queue, words):
        with pytest.raises(JobFileError, match=words):
            echo(lines, queue, {"loop": "include : loop", "rows": "x\n" * 100_001})

    def test_files_that_include_each_other_widely_run_out_of_budget(self, monkeypatch):
        monkeypatch.setattr(budget, "MAX_OPERATIONS", 50_000)
        files = {f"f{n}": f"include : f{n + 1}\n" * 20 for n in range(8)} | {"f8": ""}
        with pytest.raises(JobFileError, match="more than 50,000 lines and macros"):
            echo("include : f0", "queue", files)

    def test_warnings_are_cut_short(self):
        warnings = warnings_of(echo("\n".join(f"unused{n} = 1" for n in range(150))))
        assert len(warnings) == 101 and warnings[-1] == "line 102: 50 more warnings from here on"


@pytest.mark.parametrize("line", ['+Args = "1 2"', 'MY.Environment = "A=1"', '+Iwd = "/tmp"', "+WantDocker = true"])
def test_an_attribute_that_would_change_how_the_job_runs_is_refused(line):
    with pytest.raises(JobFileError, match=rf"^line 2: {re.escape(line.split()[0])}: "):
        read(f"executable = /bin/true\n{line}\nqueue")


def test_a_refused_command_is_refused_as_a_queue_variable_too():
    with pytest.raises(JobFileError, match=r"^line 2: cron_hour: jobs are not repeated"):
        read("executable = /bin/true\nqueue cron_hour in 1 2")


@pytest.mark.parametrize(
    ("lines", "image"),
    [
        ("universe = docker\ndocker_image = python:3.12", "python:3.12"),
        ("universe = container\ncontainer_image = docker://debian", "docker://debian"),
        ('+SingularityImage = "/cvmfs/images/el9"', "/cvmfs/images/el9"),
    ],
)
def test_an_image_is_read_in_each_of_its_spellings(lines, image):
    reading = read(f"executable = /bin/true\n{lines}\nqueue")
    assert (reading.steps[0].job["image"], reading.warnings) == (image, [])


def test_a_sites_attribute_is_kept_with_a_warning():
    reading = read("executable = /bin/true\n+MaxRuntime = 60\nqueue")
    assert reading.steps[0].job["attributes"] == {"MaxRuntime": "60"}
    assert warnings_of(reading)[0].startswith("line 2: +MaxRuntime: it is only an attribute here")


def test_a_limit_that_each_part_of_a_cluster_gets_is_a_warning():
    text = "executable = /bin/true\nmax_materialize = 2\nrequest_cpus = $(n)\nqueue n in 1 "
    assert warnings_of(read(text + "1")) == [] and "each with this limit" in warnings_of(read(text + "2"))[0]
