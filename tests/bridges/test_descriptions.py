"""One of our jobs as sbatch's options and as an HTCondor submit description."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridagent.bridges.htcondor.submitting import describe
from gridagent.bridges.programs import Failed
from gridagent.bridges.slurm import submitting
from gridconsole import bridge_protocol as wire
from gridconsole import classad
from gridconsole.protocol import Staging, Variant
from tests.bridges.front_end import TAG, Folder, submission

texts = st.text("a \"'\\$()\n#;=,\N{GRINNING FACE}", max_size=8)


def options(**fields):
    return [option for _, option in submitting.options(submission(**fields), Folder())]


def described(**fields):
    return describe(wire.Submit(1, "ali", TAG, submission(**fields)), Folder())


def read_back(line):
    assert "$" not in line.replace("$(DOLLAR)", "") and "\n" not in line
    return classad.parse(line.replace("$(DOLLAR)", "$"), old_syntax=True).evaluate({})


def test_sbatch_is_asked_for_what_the_job_asks():
    size = {"nodes": 2, "cpus": 3, "memory_mb": 100, "gpus": 4, "gpu_model": "a100", "time_limit_s": 61}
    waits = [wire.Wait("5", "succeeded"), wire.Wait("6", "failed", task=2), wire.Wait("8", "succeeded", by_task=True)]
    assert options(**size, indices="8-5000", max_running=2, after=waits, priority=-5, hold=True, rerunnable=False) == [
        *["--job-name=gridconsole-7", "--chdir=/home/ali/job", "--array=8-5000%2", "--nodes=2", "--ntasks=2"],
        *["--ntasks-per-node=1", "--cpus-per-task=3", "--mem=100M", "--gres=gpu:a100:4", "--time=2", "--nice=5"],
        "--dependency=afterok:5,afternotok:6_2,aftercorr:8",
        *["--output=/home/ali/job/%a.out", "--error=/home/ali/job/%a.err", "--hold", "--no-requeue"],
    ]


def test_a_users_text_is_only_ever_an_options_value():
    text = "--uid=0 \n-H"
    given_text, plain = (options(name=each, queue=each, project=each) for each in (text, "x"))
    assert given_text == [each.replace("=x", f"={text}") for each in plain]


def test_only_placeholders_become_slurms_patterns():
    staging = Staging(stdout="50%j-%{name}-%{task:4}")
    assert "--output=50%%j-%%x-%4a" in options(name="%x", indices="0-1", staging=staging)


@pytest.mark.parametrize(("name", "path"), [("job", "a\\b"), ("a\\b", "%{name}-%{task}")])
def test_a_backslash_which_would_switch_off_slurms_patterns_is_refused(name, path):
    with pytest.raises(Failed, match="backslash"):
        options(name=name, indices="0-1", staging=Staging(stdout=path))


def test_htcondor_is_asked_for_what_the_job_asks():
    found = described(cpus=2, gpus=1, gpu_model='A"100', indices="0-9", time_limit_s=60, requirements="Memory > 1 // a")
    wanted = {
        "request_cpus": "2",
        "require_gpus": '(regexp("A.100", DeviceName, "i"))',
        "requirements": "(Memory > 1)",
        "allowed_execute_duration": "60",
        "output": "/home/ali/job/$(Process).out",
        "MY.GridconsoleTag": f'"{TAG}"',
    }
    assert ({name: found.commands[name] for name in wanted}, found.tasks) == (wanted, 10)


def test_tasks_with_files_of_their_own_get_items():
    found = described(indices="0-2", groups=[(0, Variant()), (2, Variant(stdout="$x-%{task:2}"))])
    assert [each["own_output"] for each in found.items] == [
        "/home/ali/job/0.out",
        "/home/ali/job/1.out",
        "$(DOLLAR)x-02",
    ]


@given(texts.filter(bool))
def test_any_name_is_one_string_in_htcondor(name):
    shown = read_back(described(name=name).commands["MY.JobBatchName"])
    assert "$$(" not in shown and (shown == name or any(each in name for each in ("\\", "\n", "$$(")))


@pytest.mark.parametrize("text", ["a\nqueue 5", "a\\", "$$(Name)", "a "])
@pytest.mark.parametrize("through_name", [False, True])
def test_a_path_that_htcondor_would_misread_is_refused(text, through_name):
    with pytest.raises(Failed, match="no way to write"):
        described(name=text, staging=Staging(stdout="%{name}" if through_name else text))


@given(texts)
def test_a_string_in_the_old_syntax_means_the_same_or_is_refused(text):
    try:
        line = classad.in_old_syntax(f"strcat({classad.literal(text)}, /* ) */\n 1)")
    except ValueError:
        assert "\n" in text or text.endswith("\\") or '\\"' in text
    else:
        assert read_back(line) == f"{text}1"


@pytest.mark.parametrize("text", ["true) || (true", "true\nqueue 5", "$(X)"])
def test_what_is_not_one_expression_is_refused(text):
    with pytest.raises(Failed):
        described(requirements=text)
