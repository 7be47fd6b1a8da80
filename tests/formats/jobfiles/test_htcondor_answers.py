"""Against the ads that `condor_submit -dry-run` of HTCondor 25.7.2 made of the same files."""

import json
import math
import posixpath
import re
import shlex

import pytest

from gridconsole import classad
from gridconsole.formats.jobfiles.reading import JobFileError
from tests.formats.jobfiles import record_condor_submit as recorded
from tests.formats.jobfiles.submit_files import as_they_run, read

ANSWERS = {answer["text"]: answer for answer in map(json.loads, recorded.ANSWERS.read_text().splitlines())}
# Each is keyed by a part of its file that no other has. NUL marks the file's start or end.
REFUSED_ONLY_HERE = ("in [1] (", "request_memory = -1", "request_cpus = two", "if true\narguments = a\0")
ROW = "<{}|||{}|{}|0>".format
READ_OTHERWISE = {
    # condor_submit refuses these.
    "$INT($(n)+1)": ("arguments", [["7"]]),
    "request_memory = 2 GiB": ("memory_mb", [2048]),
    "\n# c\n b": ("arguments", [["a", "b"]]),
    "if $(a) == 1": ("arguments", [["then"]]),
    "else\nqueue 3": ("id", [(1, 0), (1, 1), (1, 2)]),
    "include : queue.inc": ("id", [(1, 0), (1, 1)]),
    # It gives the whole path, keeps the comma, repeats the row before the blank line, and gives `<Queue_item>`.
    "$Fn($(v))": ("arguments", [["s.tar"]]),
    "e , f g": ("arguments", [["<e|f", "g||0|0|0>"]]),
    "gaps.txt": ("arguments", [[ROW("ambel", 0, 0)], [ROW("tarnow", 1, 1)]]),
    "x = set": ("arguments", [["a"], ["set"]]),
    # It gives the last task the first one's arguments, and has dropped the old name `env`.
    "arguments =\nqueue": ("arguments", [["a"], ["a"], ["b"], []]),
    "\0env = A=1": ("env", [{"A": "1"}]),
}


def text_with(part):
    (text,) = (text for text in ANSWERS if part in f"\0{text}\0")
    return text


def tasks_here(text):
    return as_they_run(read(recorded.in_full(text), recorded.FILES, env=recorded.VARIABLES))


EXCEPTIONS = set(map(text_with, (*REFUSED_ONLY_HERE, *READ_OTHERWISE)))
ACCEPTED = [text for text, answer in ANSWERS.items() if answer.get("tasks") and text not in EXCEPTIONS]
REFUSED = [text for text, answer in ANSWERS.items() if not answer.get("tasks") and text not in EXCEPTIONS]


@pytest.mark.parametrize("text", [*REFUSED, *map(text_with, REFUSED_ONLY_HERE)])
def test_refuses_what_condor_submit_made_no_job_of_and_gives_the_line(text):
    with pytest.raises(JobFileError, match=r"^(\S+, )?line [0-9]+: "):
        tasks_here(text)


@pytest.mark.parametrize("text", ACCEPTED)
def test_reads_it_as_condor_submit_did(text):
    assert list(map(from_task, tasks_here(text))) == list(map(from_ad, ANSWERS[text]["tasks"]))


@pytest.mark.parametrize("part", READ_OTHERWISE)
def test_gives_the_plain_meaning_where_condor_submit_does_not(part):
    field, values = READ_OTHERWISE[part]
    assert [from_task(task)[field] for task in tasks_here(text_with(part))] == values


def from_task(task):
    folder = task.get("results_to") or task["cwd"]
    sources = {each["path"]: each["source"] for each in task["inputs"]}
    program, stdin = task["command"][0], task.get("stdin")
    expressions = {
        name: task[name] for name in ("periodic_hold", "periodic_release", "periodic_remove") if name in task
    }
    return {
        "id": (task["cluster"], task["index"]),
        "program": sources.pop(re.sub(r"^(\.|/scratch)/", "", program), posixpath.normpath(program)),
        "arguments": task["command"][1:],
        "env": task["env"],
        "folder": folder,
        "streams": [stdin and sources.pop(stdin, stdin), task.get("stdout"), task.get("stderr")],
        "inputs": list(sources.values()),
        "outputs": [each["path"] for each in task.get("outputs", ()) if not each.get("optional")],
        **{name: task.get(name, 0) for name in ("cpus", "gpus", "memory_mb", "disk_mb", "priority", "retries")},
        **{name: task.get(name) for name in ("name", "project", "time_limit_s")},
        "periodic": {name.replace("_", ""): text.replace(" ", "") for name, text in expressions.items()},
        "attributes": {
            name: classad.parse(text).evaluate({"clusterid": task["cluster"]})
            for name, text in task.get("attributes", {}).items()
        },
    }


def from_ad(texts):
    ad = {name.lower(): classad.parse(text, old_syntax=True) for name, text in texts.items()}
    value = {name: each.evaluate(ad) for name, each in ad.items()}
    folder, stdin = posixpath.normpath(value["iwd"]), value.get("in")
    return {
        "id": (value["clusterid"], value["procid"]),
        "program": posixpath.normpath(value["cmd"]),
        "arguments": value["args"].split() if "args" in value else words(value.get("arguments", "")),
        "env": dict(each.split("=", 1) for each in words(value.get("environment", ""))),
        "folder": folder,
        "streams": [stdin and posixpath.join(folder, stdin), value.get("out"), value.get("err")],
        "inputs": [posixpath.normpath(posixpath.join(folder, each)) for each in listed(value, "transferinput")],
        "outputs": listed(value, "transferoutput"),
        "cpus": value["requestcpus"],
        "gpus": value.get("requestgpus", 0),
        "memory_mb": value.get("requestmemory", 0),
        "disk_mb": math.ceil(value.get("requestdisk", 0) / 1024),
        "priority": value["jobprio"],
        "retries": value.get("jobmaxretries", 0),
        "name": value.get("jobbatchname"),
        "project": value.get("acctgroup"),
        "time_limit_s": value.get("allowedexecuteduration"),
        "periodic": {name: ad[name].text.replace(" ", "") for name in ad if name.startswith("periodic")},
        "attributes": {name: value[name.lower()] for name in texts if name.startswith("X_")},
    }


def listed(value, name):
    return list(filter(None, value.get(name, "").split(",")))


def words(text):
    """As an ad quotes them: as a shell does with single quotes, except that two inside stand for one."""
    lexer = shlex.shlex(re.sub(r"'((?:[^']|'')*)'", lambda it: "'" + it[1].replace("''", "\1") + "'", text), posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.escape, lexer.commenters = True, "'", "", ""
    return [word.replace("\1", "'") for word in lexer]
