"""Directives as they come from web pages, word processors and hasty typing. None may pass in silence."""

import pytest

from gridconsole.formats.jobfiles import detect
from gridconsole.formats.jobfiles.reading import JobFileError
from tests.formats.jobfiles.batch_scripts import around, job_of, suits


def read(*lines, **env):
    return detect.read("\n".join(["#!/bin/bash", *lines, "true"]).encode(), around(**env))


@pytest.mark.parametrize("line", ["#SBATCH\xa0--time=5", "#PBS\xa0-l\xa0walltime=300"], ids=ascii)
def test_a_space_that_does_not_break_is_a_space(line):
    assert job_of(read(line))["time_limit_s"] == 300


@pytest.mark.parametrize(
    "line",
    ["#SBATCH\u2014time=5", "#SBATCH\u200b -t 5", "#PBS \u2013l walltime=5", "#PBS\u2013l walltime=5"],
    ids=ascii,
)
def test_a_lone_directive_with_a_foreign_character_is_refused(line):
    with pytest.raises(JobFileError, match=r"line 2: .* Type its dashes and quotes again"):
        read(line)


def test_a_colon_after_the_mark_is_named():
    with pytest.raises(JobFileError, match="line 2: no colon"):
        read("#SBATCH: -t 5")


@pytest.mark.parametrize(
    "line",
    [
        *("#sbatch \u2013t 5", "\u200b#SBATCH -t 5", "\xa0#SBATCH -t 5", "#SBTACH -t 5", "#BATCH -t 5"),
        *("#pbs\t-l walltime=5", "#!PBS -l walltime=5", "#PBS: -l walltime=5", "#PSB -l walltime=5"),
    ],
    ids=ascii,
)
def test_what_only_resembles_a_directive_is_warned_of_and_the_next_is_read(line):
    reading = read(line, "#PBS -N next" if "walltime" in line else "#SBATCH -J next")
    job = job_of(reading)
    assert (job["name"], job.get("time_limit_s")) == ("next", None)
    assert [(each.line, each.text.partition(":")[0]) for each in reading.warnings] == [(2, "this is ignored")]


@pytest.mark.parametrize("mark", ["#SBATCH -J a", "#PBS -N a"])
def test_comments_are_not(mark):
    assert read(mark, f"#{mark}", f"# {mark[1:]}", "#NOTE - a", "#python -u a", "#match - a", "#ps -e").warnings == []


@pytest.mark.parametrize(
    ("line", "said", "fields"),
    [
        ("#SBATCH -o \u201ca.out\u201d", "curly quotes", {"stdout": "\u201ca.out\u201d"}),
        ("#PBS -v A=\u2018b\u2019", "curly quotes", {}),
        ("#SBATCH -D ~/x", "not expanded", {"cwd": "/data/ada/~/x"}),
        ("#SBATCH -i $HOME/x", "not expanded", {"stdin": "$HOME/x"}),
        ("#PBS -d $PBS_O_WORKDIR", "not expanded", {"cwd": "/data/ada/$PBS_O_WORKDIR"}),
        ("#SBATCH -N 2-4 -n 64", "the fewest, 2, and waits for 32 cores on each", {"nodes": 2, "cpus": 32}),
        ("#PBS -l procs=64", "64 cores on one node", {"nodes": 1, "cpus": 64}),
        ("#SBATCH --gres=gpu:1 --gpus-per-node=4", "--gpus-per-node is ignored", {"gpus": 1}),
        ("#SBATCH --gres=gpu:1 --gpus-per-task=2 -n 2", "need 4 GPUs", {"gpus": 4}),
        ("#PBS -l select=1:gpu_model=a100", "asks for no GPU", {}),
    ],
    ids=ascii,
)
def test_what_may_not_do_as_was_meant_is_warned_of(line, said, fields):
    reading = read(line)
    (warning,) = reading.warnings
    assert warning.line == 2 and said in warning.text
    assert fields.items() <= job_of(reading).items()


def test_a_variable_that_only_sbatch_acts_on_is_warned_of():
    (warning,) = read("#SBATCH -t 5", SBATCH_WAIT="1").warnings
    assert warning.text.startswith("SBATCH_WAIT is ignored")


def test_torque_may_be_given_several_hosts():
    job = job_of(read("#PBS -l host=a+b"))
    assert [suits(job, Machine=name) for name in "abc"] == [True, True, False]
