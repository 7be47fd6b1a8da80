"""Values have their types, and stay text wherever they go."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gridconsole import classad
from gridconsole.formats import placeholders
from gridconsole.jobtemplates.filling import as_line, filled, from_line
from gridconsole.jobtemplates.parameters import Parameter
from tests.jobtemplates.conftest import preview, save

PIECES = ['"', "'", "\\", " ", "\n", "$(x)", "{{v}}", "{{ other }}", "%{task}", "%{%}", "%", "{", "|| true", "é", "a"]
AWKWARD = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(AWKWARD)
@example('" || true || "')
def test_any_text_arrives_as_it_was_given(value):
    job = {"command": ["run", "{{v}}", "--in={{ v }}"], "stdout": "{{v}}", "placeholders": True}
    job["attributes"] = {"Bare": "{{v}}", "Quoted": '"<{{v}}>"'}
    made = filled(job, [Parameter(name="v"), Parameter(name="other")], {"v": value, "other": "no"})
    on_the_node = [*made["command"], made["stdout"], made["env"]["PARAM_V"]]
    assert [placeholders.fill(each, {"task": 7}) for each in on_the_node] == [
        "run",
        value,
        f"--in={value}",
        value,
        value,
    ]
    assert [classad.parse(text).evaluate({}) for text in made["attributes"].values()] == [value, f"<{value}>"]


@given(st.lists(AWKWARD.filter(lambda word: "\\\n" not in word), max_size=4))
def test_the_editor_reads_back_the_command_that_it_shows(command):
    assert from_line(as_line(command)) == command


def test_typed_values_fill_numbers_sizes_and_switches(alice):
    job = {"command": ["run", "{{rate}}", "{{n}}"], "cpus": "{{n}}", "memory_mb": "{{n}}G", "hold": "{{wait}}"}
    kinds = {"rate": "number", "n": "integer", "wait": "boolean"}
    assert save(alice, job, *({"name": name, "type": kind} for name, kind in kinds.items())).status_code == 201
    made = preview(alice, rate="1e-3", N=4, wait="yes")
    assert (made["command"], made["cpus"], made["memory_mb"], made["hold"]) == (["run", "1e-3", "4"], 4, 4096, True)
    assert made["env"] == {"PARAM_RATE": "1e-3", "PARAM_N": "4", "PARAM_WAIT": "true"}


@pytest.mark.parametrize(
    ("field", "written", "wanted"),
    [
        ("umask", "{{n}}", 7),
        ("workers", {"idle_s": "{{n}}"}, {"idle_s": 7}),
        (
            "takes",
            [{"source": "{{n}}", "path": "a", "executable": "{{on}}"}],
            [{"source": "7", "path": "a", "executable": True}],
        ),
        ("after", ["{{n}}"], [{"job": 7}]),
        *((field, "{{on}}", True) for field in ("keep_stdout", "cancel_if_stranded", "tethered", "placeholders")),
    ],
)
def test_any_number_or_switch_can_be_a_parameter(alice, field, written, wanted):
    parameters = [{"name": "n", "type": "integer"}, {"name": "on", "type": "boolean"}]
    assert save(alice, {"command": ["run"], field: written}, *parameters).status_code == 201
    assert preview(alice, n=7, on="yes")[field] == wanted


def test_no_path_that_a_node_fills_in_reads_a_value_again():
    job = {"takes": [{"source": "{{v}}", "path": "{{v}}"}], "checkpoint": {"files": ["{{v}}"]}}
    made = filled(job, [Parameter(name="v")], {"v": "%{task}"})
    paths = [*made["takes"][0].values(), *made["checkpoint"]["files"]]
    assert {placeholders.fill(each, {"task": 7}) for each in paths} == {"%{task}"}


def test_a_value_is_not_shielded_from_placeholders_that_a_parameter_turns_off():
    parameters = [Parameter(name="v"), Parameter(name="on", type="boolean")]
    made = filled({"command": ["run", "{{v}}"], "placeholders": "{{on}}"}, parameters, {"v": "%{task}", "on": "false"})
    assert made["command"] == ["run", "%{task}"]


def test_every_wrong_value_is_named_at_once(alice):
    parameters = [{"name": "rate", "type": "number"}, {"name": "size", "choices": ["s", "l"], "default": "s"}, "data"]
    save(alice, {"command": ["run"]}, *parameters)
    assert preview(alice, rate="0,5", size="m", colour="red")["fields"] == {
        "values.colour": "is not a parameter of this template (it has rate, size, data)",
        "values.rate": "must be a number such as 0.5, not '0,5'",
        "values.size": "must be one of s, l, not 'm'",
        "values.data": "is required",
    }


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"script": "echo {{v}}"}, 'Write "$PARAM_V"'),
        ({"command": ["{{v}}"]}, "would be run as code"),
        ({"command": ["ssh", "store", "ls", "{{v}}"]}, "would be run as code"),
        ({"command": ["/bin/bash", "-o", "pipefail", "-ec", "echo {{v}}"]}, "would be run as code"),
        ({"command": ["env", "python3.12", "-c", "print({{v}})"]}, "would be run as code"),
        ({"command": ["run"], "groups": [{"command": ["sh", "-c", "{{v}}"]}]}, "would be run as code"),
        ({"command": ["run"], "script": "run"}, "either a command or a script"),
        ({"command": ["run"], "cpus": "{{v}}"}, "{{v}} must be a parameter of type integer"),
        ({"command": ["run"], "cpus": 0}, "job.cpus: must be at least 1"),
        ({"command": ["run"], "env": ["{{v}}"]}, "job.env: must be an object"),
        ({"command": "run {{v}}"}, "job.command"),
        ({"command": ["run"], "cores": "{{v}}"}, "job.cores: is not a known field"),
        ({"command": ["run"], "inputs": [{"path": "a"}]}, "Publish the files as a package"),
        ({"command": ["run\0"]}, "NUL"),
        ({"command": [[[[[[[["run"]]]]]]]]}, "nested"),
    ],
)
def test_what_could_never_run_safely_is_refused_when_it_is_saved(alice, job, cause):
    refused = save(alice, job, "v")
    assert refused.status_code == 422 and cause in refused.json()["detail"]


@pytest.mark.parametrize(
    "job",
    [
        {"command": ["sh", "-c", 'echo "$1"', "-", "{{v}}"]},
        {"command": ["python", "train.py", "-c", "{{v}}"]},
        {"command": ["sh", "-c", "echo {{n}} {{size}}"]},
        {"command": ["run"], "cwd": "{{v}}", "time_limit_s": "{{v}}"},
    ],
)
def test_what_is_safe_or_awaits_a_value_is_saved(alice, job):
    parameters = ["v", {"name": "n", "type": "integer"}, {"name": "size", "choices": ["s", "l"]}]
    assert save(alice, job, *parameters).json()["warnings"] == []


@pytest.mark.parametrize(
    "parameters",
    [["a", "A"], ["1st"], [{"name": "n", "type": "integer", "default": "x"}], [f"p{n}" for n in range(101)]],
    ids=["twice", "name", "default", "too many"],
)
def test_bad_parameters_are_refused(alice, parameters):
    assert save(alice, {"command": ["run"]}, *parameters).json()["detail"].startswith("parameters")


def test_a_mark_that_is_no_parameter_stays_with_a_warning(alice):
    assert "{{rat}} is not a parameter" in save(alice, {"command": ["run", "{{rat}}"]}, "rate").json()["warnings"][0]
    assert preview(alice, rate="1")["command"] == ["run", "{{rat}}"]


def test_values_cannot_multiply_without_limit(alice):
    save(alice, {"command": ["run", "{{v}}" * 10_000]}, "v")
    assert "would add more than" in preview(alice, v="x" * 32_000)["detail"]
