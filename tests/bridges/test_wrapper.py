"""The script that runs one of our jobs elsewhere, run by a real bash."""

import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gridagent.bridges.wrapper import wrapper
from gridconsole.formats.placeholders import escaped, fill, translate
from gridconsole.protocol import Staging, Variant
from tests.bridges.front_end import Folder, submission

NASTY = "a|b; $(touch pwned) `touch pwned` 'q' \"d\" \\ \\x41 !! *\n#SBATCH --uid=0\r\n\x01f\N{GRINNING FACE}"
texts = st.text(st.one_of(st.sampled_from("'\"\\$`\n#%{}x0 "), st.characters(codec="utf-8", min_codepoint=1)))
patterns = st.lists(st.sampled_from(["%{task}", "%{task:3}", "%{job:2}", "%{name}", "%{%}", "%", "{task}", "a"]))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wrapper")

    def run(index=0, locale="C.UTF-8", **fields):
        script = wrapper(submission(**fields), Folder(), "$1", "1")
        assert [line for line in script.splitlines() if line.lstrip().startswith(b"#")] == [b"#!/bin/bash"]
        (folder / "job.sh").write_bytes(script)
        env = {"LC_ALL": locale, "SLURMD_NODENAME": "n1"}
        done = subprocess.run(
            ["/bin/bash", "job.sh", str(index)], cwd=folder, env=env, capture_output=True, input=b"in"
        )
        made = [each for each in folder.iterdir() if each.name != "job.sh"]
        for each in made:
            each.unlink()
        assert made == []
        return done.returncode, done.stdout.decode()

    return run


@settings(max_examples=25)
@given(texts, st.sampled_from(["C", "C.UTF-8"]), st.booleans())
@example(NASTY, "C", True)
@example("", "C", True)
def test_any_text_reaches_the_command_as_it_was_typed(run, text, locale, placeholders):
    typed = escaped(text) if placeholders else text
    command = ["sh", "-c", 'printf "%s\\0" "$#" "$1" "$NOTE"', "sh", typed]
    done = run(locale=locale, command=command, env={"NOTE": typed}, staging=Staging(placeholders=placeholders))
    assert done == (0, f"1\0{text}\0{text}\0")


def test_placeholders_are_filled_when_the_task_runs(run):
    command = ["printf", "%s/", "%{task:3}-%{job}", "%{name}", "%{user}@%{node}", "%{attempt}"]
    done = run(8, command=command, name=NASTY, staging=Staging(placeholders=True))
    assert done == (0, f"008-7/{NASTY}/ali@n1/1/")


@pytest.mark.parametrize(
    "script",
    [
        '#SBATCH --hold\nprintf %s "$(cat) $1"; exit 3',
        '#!/bin/sh -e\nprintf %s "$(cat) $1"; exit 3',
        f"#!{sys.executable} -S\nimport sys; print(input(), sys.argv[1], end=''); sys.exit(3)",
    ],
)
def test_a_script_gets_its_interpreter_input_arguments_and_exit_code(run, script):
    assert run(command=[], script=script, staging=Staging(arguments=[NASTY])) == (3, f"in {NASTY}")


def test_each_task_gets_its_own_groups_command_and_variables(run):
    groups = [(0, Variant()), (2, Variant(env={"X": "own"})), (5, Variant(command=["echo", "other"]))]
    outputs = [run(index, command=["printenv", "X"], env={"X": "usual"}, groups=groups)[1] for index in (1, 2, 4, 5)]
    assert outputs == ["usual\n", "own\n", "own\n", "other\n"]


@pytest.mark.parametrize("name", ["UID", "OPTIND", "RANDOM", "HISTCMD", "GRID_TASK_INDEX", "not a name; touch pwned"])
def test_a_variable_that_bash_treats_specially_is_not_shell_syntax(run, name):
    assert run(command=["echo", "ran"], env={name: "a[$(touch pwned)]"}, groups=[(0, Variant())]) == (0, "ran\n")


@given(patterns.map("".join))
def test_translating_and_then_filling_is_the_same_as_filling(text):
    known = {"job": 7, "name": "%{task}"}
    written = translate(text, known, str, lambda name, width: "5".zfill(width))
    assert written == fill(text, known | {"task": 5})
