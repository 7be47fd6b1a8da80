"""HTCondor submit files and DAGs, run as they are through `grid submit`."""

import json
import re
import tarfile

import pytest

from tests.rig import until


@pytest.fixture
def submit(console, workspace):
    def submit(files, *options, code=0):
        """The first file is the one submitted."""
        for name, text in files.items():
            (path := workspace / name).parent.mkdir(exist_ok=True)
            path.parent.chmod(0o777)
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o666)
        ran = console.run("grid", "submit", *(options or ["--wait"]), next(iter(files)), cwd=workspace)
        assert ran.returncode == code, ran.stderr
        return ran

    return submit


def contents(folder, *names):
    return [(folder / name).read_text() for name in names]


def test_files_go_out_and_come_back_for_each_item(submit, workspace):
    job = """
        executable = count.sh
        arguments = "'$(river) river' $INT(Process,%02d)"
        environment = "UNIT='cubic feet'"
        initialdir = runs
        input = $(river).txt
        transfer_input_files = ../lib/, ../tables
        transfer_output_files = made/sum, note
        transfer_output_remaps = "sum = sums/$(river); note = note.$(Process)"
        output = $(river).out
        error = $(river).err
        request_memory = $(memory)
        queue river, memory from rivers.csv
    """
    script = """#!/bin/sh
        mkdir made; cat - base tables/t >made/sum; echo $GRID_MEMORY_MB >note; touch litter
        echo "$1|$2|$UNIT"; [ "$PWD" = "$_CONDOR_SCRATCH_DIR" ] && echo in scratch >&2
    """
    inputs = {"runs/ambel.txt": "a\n", "runs/corrin.txt": "c\n", "lib/base": "base\n", "tables/t": "t\n"}
    submit({"job": job, "count.sh": script, "rivers.csv": "ambel, 100\ncorrin, 0.25G\n", **inputs})
    runs = workspace / "runs"
    assert contents(runs, "ambel.out", "corrin.out") == ["ambel river|00|cubic feet\n", "corrin river|01|cubic feet\n"]
    assert contents(runs, "sums/ambel", "sums/corrin") == ["a\nbase\nt\n", "c\nbase\nt\n"]
    assert contents(runs, "note.0", "note.1", "corrin.err") == ["100\n", "256\n", "in scratch\n"]
    assert not (runs / "litter").exists()


def test_a_job_that_lists_no_files_runs_in_its_folder(submit, workspace):
    script = '#!/bin/sh\n. "$(dirname "$0")/beside"; echo $word >made; touch "$TMPDIR/litter"\n'
    submit({"job": "executable = run.sh\nqueue\n", "run.sh": script, "beside": "word=found\n"})
    assert contents(workspace, "made") == ["found\n"] and not (workspace / "litter").exists()


@pytest.mark.parametrize("listed", ["transfer_checkpoint_files = count", ""], ids=["listed", "all"])
def test_it_checkpoints_by_its_exit_code_and_is_retried(submit, workspace, listed):
    job = f"executable = run.sh\ncheckpoint_exit_code = 85\n{listed}\nmax_retries = 1\noutput = out\nqueue\n"
    script = """#!/bin/sh
        n=$(($(cat count 2>/dev/null || echo 0) + 1)); echo $n | tee count
        [ $n -ge 3 ] || exit 85
        [ $GRID_ATTEMPT = 2 ]
    """
    submit({"job": job, "run.sh": script})
    assert contents(workspace, "out", "count") == ["1\n2\n3\n3\n", "3\n"]


def test_periodic_remove_ends_a_running_task(submit, console):
    job = "executable = /bin/sleep\narguments = 600\nperiodic_remove = JobStatus == 2 && ProcId == $(Process)\nqueue\n"
    job_id = json.loads(submit({"job": job}, "--json").stdout)["id"]
    until(lambda: console.admin.task(job_id).state == "cancelled")


DIAMOND = """
    JOB split split.sub
    JOB left half.sub
    JOB right half.sub
    JOB join join.sub
    VARS left side="1"
    VARS right side="2"
    PARENT split CHILD left right
    PARENT left right CHILD join
    RETRY right 1
"""
STAGES = {
    "split.sub": "shell = mkdir parts; tee parts/1 <seed >parts/2\ntransfer_input_files = seed\n"
    "transfer_output_files = parts\nqueue\n",
    "half.sub": "executable = half.sh\narguments = $(side)\ntransfer_input_files = parts/$(side)\nqueue\n",
    "half.sh": '#!/bin/sh\n[ $1 = $GRID_ATTEMPT ] && echo "$1 $(cat $1)" >half.$1\n',
    "join.sub": "shell = cat half.1 half.2 1 >whole\ntransfer_input_files = half.1, half.2, parts/\n"
    "transfer_output_files = whole\nqueue\n",
}


def test_a_dag_passes_files_from_parents_to_children_and_never_stale_ones(submit, workspace):
    for seed in ("first", "second"):
        submit({"flow": DIAMOND, **STAGES, "seed": f"{seed}\n"})
        assert contents(workspace, "whole") == [f"1 {seed}\n2 {seed}\n{seed}\n"]
    assert not (workspace / "1").exists()


def test_a_child_whose_input_was_never_made_says_so(submit, workspace):
    child = "executable = /bin/true\ntransfer_input_files = lost\nerror = err\nqueue\n"
    ran = submit({"flow": "JOB A none NOOP\nJOB B child\nPARENT A CHILD B\n", "child": child}, code=1)
    assert f"The input '{workspace}/lost' was not made" in ran.stderr


@pytest.mark.parametrize("transfer", ["YES", "IF_NEEDED"])
def test_a_childs_program_and_standard_input_are_as_its_parent_left_them(submit, workspace, transfer):
    parent = "shell = rm run in; printf '#!/bin/sh\\necho new $how; cat' >run; chmod +x run; echo fresh >in\nqueue\n"
    child = f"executable = run\ninput = in\noutput = out\nerror = err\nshould_transfer_files = {transfer}\n"
    files = {"a": parent, "b": f"{child}environment = how=mine\nqueue\n", "run": "#!/bin/sh\necho old\n", "in": "stale"}
    submit({"flow": "JOB A a\nJOB B b\nPARENT A CHILD B\n", **files})
    assert contents(workspace, "out", "err") == ["new mine\nfresh\n", ""]


def test_a_child_gets_real_copies_and_sends_back_only_what_it_changed(submit, console, workspace):
    parent = "shell = for name in kept moved grown; do echo $name >$name; done\nqueue\n"
    child = "shell = tar cf all.tar kept; mv moved there; echo more >>grown; exit 3\n"
    child += "transfer_input_files = kept, moved, grown\nqueue\n"
    ran = submit({"flow": "JOB A a\nJOB B b\nPARENT A CHILD B\n", "a": parent, "b": child}, code=3)
    job_id = int(re.search(r"Job (\d+) +B$", ran.stderr, re.MULTILINE)[1])
    assert sorted(each.name for each in console.admin.results(job_id).items) == ["all.tar", "grown", "there"]
    assert contents(workspace, "there", "grown") == ["moved\n", "grown\nmore\n"]
    with tarfile.open(workspace / "all.tar") as archive:
        assert archive.getmember("kept").isfile()
