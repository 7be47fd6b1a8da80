import contextlib
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridconsole.formats.jobfiles import pbs, slurm
from gridconsole.formats.jobfiles.pbs import options, values
from gridconsole.formats.jobfiles.reading import JobFileError
from gridconsole.formats.placeholders import fill
from tests.formats.jobfiles.batch_scripts import SAVED_AS, around, cases, check_case, job_of, suits


def reading(*lines, where=None, **more):
    script = "#!/bin/bash\n" + "".join(f"#PBS {line}\n" for line in lines) + "./run\n"
    return pbs.read(script, where or around(HOME="/home/ada", files={"logs/": b""}), **more)


def job(*lines, **more):
    return job_of(reading(*lines, **more))


def filled(text):
    return fill(text, {"job": 12, "task": 3, "user": "ada"})


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("path", cases("p"), ids=lambda path: path.stem)
def test_case(path, saved):
    check_case(pbs, path, SAVED_AS[saved](path.read_bytes()))


def spelt(name):
    return f"-{name} 1" if name in options.GRAMMAR.valued else f"-{name}"


@pytest.mark.parametrize(
    "line",
    [
        *map(spelt, options.IGNORED),
        *("-l cput=1:00", "-l storage=gdata/a+scratch/b", "-l select=1:model=bro", "-l mem=1gb,vmem=2gb"),
        *("-l nodes=1:gpus=1:exclusive_process", "-W group_list=a", "-W block=true", "-k oe", "-C X", "-m abe"),
        *("-j oe -e err", "-P a -A b", "-q a@elsewhere", "-v ABSENT", "-l mem=4000", "-l select=8"),
    ],
)
def test_what_is_ignored_is_a_warning_with_its_line(line):
    assert [warning.line for warning in reading("-N x", line).warnings] == [3]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *((spelt(name), f"-{name}: ") for name in options.REFUSED),
        *((f"-W {name}=1", name) for name in options.REFUSED_ATTRIBUTES),
        ("-l select=1:ncpus=2+2:ncpus=8", "parts that differ"),
        ("-l nodes=1,select=1", "together with nodes"),
        ("-l nodes=a+2", "names 1 of the job's 3 nodes"),
        ("-l nodes=1:ppn=2:walltime=1", "Put a comma"),
        ("-l select=1:walltime=1:00:00", "Put a comma"),
        ("-l place=round", "is not free"),
        ("-l mem=1.5gb", "not a size"),
        ("-l epilogue=x", "not run"),
        ("-W depend=beforeok:1", "not supported"),
        ("-W depend=afterokarray:1[][5]", "some number"),
        ("-W depend=afterok:$JOB", "not a job's id"),
        ("-t 1-2 -J 1-2", "together with -t"),
        ("-o $SCRATCH/out", "has no value"),
        ("-j both", "oe, eo or n"),
        ("-a 2500", "not a time"),
        ("-N two words", "Quote a value"),
        ("-N 'open", "not closed"),
        ("-Z", "no option '-Z'"),
    ],
)
def test_refuses(line, message):
    with pytest.raises(JobFileError, match=f"^line 2: .*{message}"):
        reading(line)


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("-l nodes=2:ppn=4,mem=8gb", {"nodes": 2, "cpus": 4, "memory_mb": 4096}),
        ("-l nodes=1:ppn=2+2:ppn=2#excl", {"nodes": 3, "cpus": 2, "exclusive": True}),
        ("-l nodes=1:ppn=4, vmem=1gw -n", {"memory_mb": 8192, "exclusive": True}),
        ("-l procs=6,pmem=100mb,file=2gb", {"nodes": 1, "cpus": 6, "memory_mb": 600, "disk_mb": 2048}),
        ("-lselect=3:ncpus=2:mem=1gb:ngpus=1,place=pack", {"nodes": 1, "cpus": 6, "memory_mb": 3072, "gpus": 3}),
        ("-l select=8:ncpus=1", {"nodes": 1, "cpus": 8}),
        ("-l select=8:ncpus=1 -l place=scatter:group=Rack", {"nodes": 8, "cpus": 1, "same": "Rack"}),
        ("-l select=1:ngpus=2:gpu_model=v100", {"gpus": 2, "gpu_model": "v100"}),
        ("-l walltime=1:02:03:04  # four fields", {"time_limit_s": 93784}),
        ("-l walltime=1:00 -l WALLTIME=90.5", {"time_limit_s": 90}),
        ("-l gres=matlab:2", {"resources": {"matlab": 2}}),
        ("-J 1-9 -W max_run_subjobs=2", {"indices": "1-9", "max_running": 2}),
        ("-h -r n -p 1023 -m ae", {"hold": True, "rerunnable": False, "priority": 1000}),
        ("-m a", {"notify": ["failed", "cancelled"]}),
        ("-m n", {"notify": []}),
        ("-W umask=027", {"umask": 0o027}),
        ("-W umask=22 -l select=1", {"umask": 0o022}),
        ("""-F "a 'b c'" """, {"arguments": ["a", "b c"]}),
        ("-N x", {"cwd": "/home/ada", "cwd_fallback": True, "results_to": "/data/ada"}),
        ("-d runs", {"cwd": "/data/ada/runs", "cwd_fallback": None}),
        ("-l wd", {"cwd": "/data/ada", "cwd_fallback": True}),
        ("-W sandbox=PRIVATE", {"cwd": None}),
        (
            "-W depend=afterok:7.head.example.org:8[2],afteranyarray:9[].gridconsole",
            {
                "after": [
                    {"job": 7, "when": "succeeded"},
                    {"job": 8, "when": "succeeded", "task": 2},
                    {"job": 9, "when": "ended"},
                ],
                "cancel_if_stranded": True,
            },
        ),
    ],
)
def test_understands(line, fields):
    got = job(line)
    assert {name: got.get(name) for name in fields} == fields


@pytest.mark.parametrize(
    ("line", "stdout", "stderr"),
    [
        ("-r y", "job.sh.o12", "job.sh.e12"),
        ("-N a -j oe", "a.o12", "a.o12"),
        ("-j eo -e both", "both", "both"),
        ("-N a -t 1-5 -e err", "a.o12-3", "err-3"),
        ("-N a -J 1-5 -e e_^array_index^", "a.o12.3", "e_3"),
        ("-t 1-5 -o /dev/null -j oe", "/dev/null", "/dev/null"),
        ("-N a -o logs -e /var/", "logs/a.o12", "/var/a.e12"),
        ("-l select=1 -o logs -e logs/", "logs/12.gridconsole.OU", "logs/12.gridconsole.ER"),
        ("-o head:out -e head:/tmp/$USER", "/home/ada/out", "/tmp/ada"),
        ("-N a -o $PBS_O_WORKDIR/${PBS_JOBNAME}.$PBS_JOBID -e ~/e", "/data/ada/a.12.gridconsole", "/home/ada/e"),
    ],
)
def test_names_the_files_of_output(line, stdout, stderr):
    got = job(line)
    assert (filled(got["stdout"]), filled(got["stderr"])) == (stdout, stderr)


def test_describes_the_job_in_variables():
    env = job("-N a -J 1-5 -q b -l select=2:ncpus=8:mpiprocs=4")["env"]
    want = {
        "PBS_JOBID": "12[3].gridconsole",
        "PBS_ARRAY_INDEX": "3",
        "PBS_ARRAYID": "3",
        "PBS_JOBNAME": "a",
        "PBS_O_WORKDIR": "/data/ada",
        "PBS_O_HOME": "/home/ada",
        "PBS_O_QUEUE": "b",
        "PBS_NUM_PPN": "4",
        "PBS_NP": "8",
        "OMP_NUM_THREADS": "8",
    }
    assert {name: filled(env[name]) for name in want} == want


def test_carries_only_the_variables_that_it_is_asked_to():
    where = around(A="1", B="%{job}", PATH="/opt/bin", PBS_ARRAYID="9")
    env = job("-v A,C='x,y', D=4", """-v "E='p,q',F=a b" """, where=where)["env"]
    assert [env.get(name) for name in "ABCDEF"] == ["1", None, "x,y", "4", "p,q", "a b"]
    assert ("PATH" in env, env["PBS_O_PATH"]) == (False, "/opt/bin")
    env = job("-V", where=where)["env"]
    assert (filled(env["B"]), env["PATH"], env.get("PBS_ARRAYID")) == ("%{job}", "/opt/bin", None)


def test_chooses_nodes_by_name_and_property():
    got = job("-l nodes=a:fast+b:fast")
    assert got["nodes"] == 2 and suits(got, Machine="b", Features="fast")
    assert not suits(got, Machine="c", Features="fast") and not suits(got, Machine="a")


def test_reads_directives_up_to_the_first_command():
    read = pbs.read(":\n  #PBS -l nodes=1:ppn=2,\\\n  walltime=60\n#pbs -N a\ntrue\n#PBS -N b\n", around())
    assert (job_of(read)["cpus"], job_of(read)["time_limit_s"], job_of(read)["name"]) == (2, 60, "job.sh")
    assert [warning.line for warning in read.warnings] == [4, 6]


def test_the_command_line_overrides_each_resource_by_itself():
    got = job("-l walltime=60,mem=1gb -N a", options=["-l", "walltime=120", "-N", "b"])
    assert (got["time_limit_s"], got["memory_mb"], got["name"]) == (120, 1024, "b")
    assert job("-N a", options=["-C", ""])["name"] == "job.sh"


def test_a_shell_runs_a_script_that_names_none():
    assert job_of(pbs.read("#PBS -S /bin/a@x,/bin/zsh\ntrue\n", around()))["script"].startswith("#!/bin/zsh\n")
    assert job("-S /bin/zsh")["script"].startswith("#!/bin/bash\n")


@pytest.mark.parametrize(
    ("argv", "parts"),
    [
        ("-Vl mem=1gb a.sh", ("-Vl mem=1gb", "a.sh", "")),
        ("a.sh -q b -- -x y", ("-q b", "a.sh", "-x y")),
        ("-N a -", ("-N a", None, "")),
        ("-N a -- echo -n", ("-N a --", None, "echo -n")),
    ],
)
def test_splits_a_command_line(argv, parts):
    assert pbs.split_command_line(argv.split()) == (parts[0].split(), parts[1], parts[2].split())


def test_says_what_is_asked_of_qsub_itself():
    assert pbs.asked_of_command("#PBS -z\n", ["-Wblock=true,umask=022"]) == {"z", "block"}
    assert pbs.asked_of_command("#PBS -W block=true\n", ["-W", "block=false"]) == set()


def test_runs_a_program_without_a_script():
    got = job_of(pbs.read("", around(file_name=""), options=["-z", "--"], arguments=["echo", "%{job}"]))
    assert (got["name"], list(map(filled, got["command"]))) == ("STDIN", ["echo", "%{job}"])


def test_without_a_folder_it_runs_in_scratch_and_keeps_what_it_makes():
    got = job("-N a", where=around(folder="", file_name=""))
    assert ("cwd" in got, got["keep_changed"], got["env"]["PBS_O_WORKDIR"]) == (False, True, "%{scratch}")


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("1120", "2027-01-31T11:20"),
        ("1110.30", "2027-02-01T11:10:30"),
        ("300900", "2027-03-30T09:00"),
        ("02290900", "2028-02-29T09:00"),
        ("3001020304", "2030-01-02T03:04"),
        ("203001020304", "2030-01-02T03:04"),
    ],
)
def test_a_start_is_the_next_such_time(text, start):
    assert values.moment(text, datetime(2027, 1, 31, 11, 15, tzinfo=UTC)) == datetime.fromisoformat(f"{start}Z")


STARTS = [f"-{name} " for name in sorted(options.UNDERSTOOD)] + ["-l nodes=", "-l select=", "-W depend=", "-W umask="]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(STARTS), st.text("018:-,+[]a=$'#/", max_size=6)), max_size=3))
def test_any_values_are_read_or_refused(pairs):
    with contextlib.suppress(JobFileError):
        assert reading(*map("".join, pairs)).steps[0].job["cpus"] >= 1


@pytest.mark.parametrize("dialect", [pbs, slurm])
def test_a_scripts_arguments_reach_it_as_they_were_typed(dialect):
    got = job_of(dialect.read("#!/bin/sh\necho $1\n", around(), arguments=["%{task}"]))
    assert got["placeholders"] and [fill(each, {"task": 7}) for each in got["arguments"]] == ["%{task}"]
