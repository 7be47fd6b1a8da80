"""What `grid submit` makes of its arguments. A dry run shows that, and needs no console."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from gridconsole.client.cli import main

SLURM = "#!/bin/bash\n#SBATCH -J melt -c 2 --mem=1G -A old -p gone -L matlab:2\n./melt\n"
CONDOR = "executable = /bin/echo\narguments = $(word) $(Process) $(request_cpus)\nrequest_cpus = 1\nqueue 2\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(name, text, mode=0o644):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    Path(name).chmod(mode)


def dry_run(*words):
    return CliRunner().invoke(main, ["submit", "--dry-run", *words], catch_exceptions=False)


def understood(*words):
    result = dry_run("--json", *words)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def request(*words):
    return understood(*words)["steps"][0]["job"]


@pytest.mark.parametrize(
    "words",
    [
        ["--", "./job.sh", "--wait"],
        ["./plain.sh", "--", "--upload"],
        ["sh", "job.sh"],
        ["/bin/true"],
        ["/only/on/the/nodes"],
        ["sort", "-n"],
    ],
)
def test_a_command_stays_a_command(words, folder):
    write("job.sh", SLURM, 0o755)
    write("plain.sh", "#!/bin/sh\necho\n", 0o755)
    write("sort", SLURM)
    job = request(*words)
    assert (job["command"], job["cwd"]) == (words[words[0] == "--" :], str(folder))


@pytest.mark.parametrize(
    ("text", "mode", "kind"),
    [
        (SLURM, 0o755, "slurm"),
        ("#PBS -l nodes=2\nhostname\n", 0o644, "pbs"),
        (CONDOR, 0o755, "htcondor"),
        ("JOB A a.sub\nJOB B a.sub\nPARENT A CHILD B\n", 0o644, "dagman"),
        ("echo hello\n", 0o644, "script"),
        (f"#!/bin/sh\ncat > x.sub <<END\n{CONDOR}END\n", 0o644, "script"),
    ],
)
def test_the_content_tells_the_format(text, mode, kind):
    write("a.sub", CONDOR)
    write("job.txt", text, mode)
    assert understood("./job.txt")["format"] == kind


def test_a_mix_of_directives_is_named_and_can_be_decided():
    write("job", "#!/bin/sh\n#PBS -N first\n#SBATCH -J second\nhostname\n")
    result = dry_run("job")
    assert "a PBS script" in result.stdout and "line 3" in result.stderr and "#SBATCH" in result.stderr
    assert understood("--format=slurm", "job")["name"] == "second"


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        ("#!/bin/sh\n#BSUB -n 4\nhostname\n", ["job"], "job, line 2: #BSUB"),
        ("#!/bin/sh\n#SBATCH -J caf\xe9\n".encode("latin-1"), ["job"], "line 2: it is not UTF-8"),
        (SLURM.encode("utf-16"), ["job"], "not UTF-8"),
        ("\n", ["job"], "empty"),
        pytest.param("true\n" * 60_000, ["job"], "at most 256 KiB", id="a long script"),
        (CONDOR, ["job", "--wait"], "Options go before it"),
        ("", ["jbo.sbatch"], "There is no file jbo.sbatch"),
        ("", ["--after=12:won", "true"], "'12:won' is not like"),
        ("", ["--array=5-1", "true"], "must count upwards"),
        ("", ["--checkpoint-signal=USR1", "true"], "need files"),
        ("", ["--input=absent", "true"], "no file or folder 'absent'"),
        ("", ["--upload", "absent", "--", "true"], "'absent' does not exist"),
    ],
)
def test_a_refusal_names_its_cause(text, words, cause):
    write("job", text)
    result = dry_run(*words)
    assert result.exit_code and cause in result.stderr


def test_directives_that_are_not_read_are_warned_of():
    write("job", SLURM)
    assert "line 2: the #SBATCH lines are ignored" in dry_run("--script=job").stderr
    assert "--wait follows the file" in dry_run("job", "--wait").stderr


def test_options_override_a_script_and_its_variables_follow():
    write("job", SLURM)
    options = ["-c8", "-m2G", "--array=3-7:2%2", "--project=", "--queue=", "-Lmatlab=0", "-eMINE=1"]
    job = request(*options, "job", "first")
    assert (job["cpus"], job["memory_mb"], job["indices"], job["max_running"]) == (8, 2048, "3-7:2", 2)
    assert (job["name"], job["project"], job["queue"], job["resources"]) == ("melt", "", "", {"matlab": 0})
    wanted = {"SLURM_CPUS_PER_TASK": "8", "SLURM_MEM_PER_NODE": "2048", "SLURM_ARRAY_TASK_ID": "%{task}", "MINE": "1"}
    assert job["env"].items() >= wanted.items() and job["arguments"] == ["first"]


def test_options_and_settings_reach_a_submit_files_macros():
    write("job", CONDOR)
    assert understood("-c3", "job", "word=hi")["argv"] == [["/bin/echo", "hi", str(task), "3"] for task in range(2)]


def test_only_the_first_steps_of_a_graph_wait_for_other_jobs():
    write("a.sub", CONDOR)
    write("job", "JOB A a.sub\nJOB B a.sub\nPARENT A CHILD B\n")
    got = understood("--after=9", "--name=graph", "-t5m", "job")
    assert [(bool(step["job"].get("after")), step["job"]["time_limit_s"]) for step in got["steps"]] == [
        (True, 300),
        (False, 300),
    ]
    assert got["name"] == "graph" and "Step B, which waits for A to succeed" in dry_run("job").stdout


def test_waits_and_checkpoints_become_fields():
    checkpoint = ["--checkpoint=state", "--checkpoint-grace=2m", "--checkpoint-exit-code=85"]
    job = request("--after=4,5.each", "--after=6.0:failed", "--notify=none", "--hold", *checkpoint, "true")
    assert job["after"] == [
        {"job": 4, "when": "succeeded"},
        {"job": 5, "when": "succeeded", "by_task": True},
        {"job": 6, "when": "failed", "task": 0},
    ]
    assert job["checkpoint"] == {"files": ["state"], "grace_s": 120, "exit_code": 85}
    assert job["notify"] == [] and job["hold"]


@pytest.mark.parametrize(("words", "source"), [(["job"], "."), (["--", "true"], "."), (["src", "job"], "src")])
def test_upload_takes_a_folder_only_if_one_follows(words, source, folder):
    write("job", SLURM)
    (folder / "src").mkdir()
    job = request("--keep=out", "--upload", *words)
    assert (job["inputs"], job["cwd"], job["results_to"]) == ([{"source": source, "path": "."}], None, str(folder))


def test_a_file_of_very_many_tasks_is_printed_briefly():
    write("items", "".join(f"item{number}\n" for number in range(5000)))
    write("job", "executable = /bin/echo\narguments = $(item)\nqueue from items\n")
    printed = dry_run("job").stdout
    assert "/bin/echo item4\n" in printed and "And 4,995 more." in printed and len(printed) < 2000
