"""Reading our own one-file graph."""

import pytest

from gridconsole.formats.jobfiles import detect, graph
from gridconsole.formats.jobfiles.reading import JobFileError, Surroundings
from gridconsole.formats.jobfiles.summary import in_words
from gridconsole.formats.jobfiles.workflow import keys, steps
from gridconsole.jobfiles.dropped import DroppedFiles
from gridconsole.jobs.requests import JobRequest

FILES = {
    "align.sbatch": "#!/bin/sh\n#SBATCH --array=1-4 --mem=1G\n#SBATCH --mail-user=a@example.org\necho hi\n",
    "bad.sbatch": "#!/bin/sh\n\n#SBATCH --time=soon\necho hi\n",
    "split.sub": "executable = /bin/true\ntransfer_executable = false\nqueue\nrequest_cpus = 2\nqueue\n",
    "inner.toml": '[steps.a]\ncommand = "true"\n',
    "data/in.txt": "1\n",
}
A = '[steps.a]\ncommand = "true"\n'
B = A + '[steps.b]\ncommand = "true"\n'


def read(text, folder="/home/u"):
    files = DroppedFiles({name: content.encode() for name, content in FILES.items()}, folder)
    data = text if isinstance(text, bytes) else text.encode()
    return detect.read(data, Surroundings(files, "plans/night.toml", folder, {"PATH": "/bin", "MODE": "mine"}))


def jobs(text):
    return {step.name: step.job for step in read(text).steps}


def test_steps_run_where_they_were_submitted_each_after_what_it_needs():
    reading = read('[steps.last]\ncommand = ["echo", 3]\nafter = "first"\n[steps.first]\ncommand = "ls | wc"\n')
    assert (reading.format, reading.name) == ("workflow", "night")
    here = {"cwd": "/home/u", "cwd_fallback": True, "env": {"PATH": "/bin", "MODE": "mine"}}
    assert [(step.name, step.job, step.after) for step in reading.steps] == [
        ("first", {"command": ["bash", "-c", "ls | wc"], **here}, []),
        ("last", {"command": ["echo", "3"], **here}, [{"step": "first", "when": "succeeded"}]),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + B.encode(),
        B.replace("\n", "\r\n"),
        B.replace("[steps.a]", "  [ steps . 'a' ]  # first"),
        '[steps]\na = { command = "true" }\nb.command = "true"',
        'steps.a.command = "true"\nsteps.b.command = "true"',
    ],
)
def test_any_spelling_of_toml_reads_alike(saved):
    assert read(saved) == read(B)


@pytest.mark.parametrize(
    ("written", "wait"),
    [
        ("a:failed", {"step": "a", "when": "failed"}),
        ("a.each", {"step": "a", "when": "succeeded", "by_task": True}),
        ("a.0:ended", {"step": "a", "when": "ended", "task": 0}),
        ("v1.2", {"step": "v1.2", "when": "succeeded"}),
        ("v1.2.each:started", {"step": "v1.2", "when": "started", "by_task": True}),
    ],
)
def test_waits(written, wait):
    last = read(f'[steps."v1.2"]\ncommand = "true"\n{B}after = ["{written}", 12]').steps[-1]
    assert (last.after, last.job["after"]) == ([wait], [{"job": 12, "when": "succeeded"}])


def test_every_key_becomes_a_field_that_the_console_takes():
    (step,) = read("""
        [steps.a]
        script = '''#!/bin/sh
        true'''
        arguments = ["x", 1]
        array = "1-9:2"
        memory = "1.5G"
        disk_mb = 100
        time = "1-00:00:00"
        env = { THREADS = 4, FAST = true }
        keep = ["out.txt", { path = "log", optional = true }]
        checkpoint = { files = ["state"], grace = "2m" }
        start_after = 2030-01-31T14:00:00+01:00
        cwd = "../run"
        notify = ["failed"]
    """).steps
    job = JobRequest.model_validate(step.job)
    assert (job.indices, job.memory_mb, job.disk_mb, job.time_limit_s) == ("1-9:2", 1536, 100, 86400)
    assert (job.env["THREADS"], job.env["FAST"], job.arguments) == ("4", "true", ["x", "1"])
    assert (job.cwd, job.cwd_fallback, job.checkpoint.grace_s, job.start_after.hour) == ("/home/run", False, 120, 14)
    assert [(each.path, each.optional) for each in job.outputs] == [("out.txt", False), ("log", True)]
    assert in_words(step).task_count == 5
    assert {key.field or name for name, key in keys.KEYS.items()} - set(JobRequest.model_fields) == {"file", "scratch"}


def test_a_step_that_is_sent_files_runs_beside_them():
    job = jobs(A + 'inputs = ["./data/in.txt", { source = "data", path = "all" }]')["a"]
    assert job["inputs"] == [{"source": "./data/in.txt", "path": "data/in.txt"}, {"source": "data", "path": "all"}]
    assert "cwd" not in job


def test_a_step_replaces_defaults_but_adds_to_their_tables():
    found = jobs(f'[defaults]\ntasks = 3\ncpus = 2\nenv = {{ A = "1", B = "1" }}\n{B}array = "5-6"\nenv.B = "2"')
    assert [(job.get("task_count"), job.get("indices"), job["cpus"]) for job in found.values()] == [
        (3, None, 2),
        (None, "5-6", 2),
    ]
    assert found["b"]["env"] == {"PATH": "/bin", "MODE": "mine", "A": "1", "B": "2"}


def test_a_job_file_yields_to_its_step_but_not_to_the_defaults():
    reading = read("""
        [defaults]
        memory = "64M"
        retries = 2
        env.MODE = "shared"
        [steps.plain]
        file = "align.sbatch"
        [steps.big]
        file = "align.sbatch"
        memory = "8G"
        arguments = ["hg38"]
    """)
    plain, big = (step.job for step in reading.steps)
    assert (plain["name"], plain["memory_mb"], plain["retries"], plain["env"]["MODE"]) == ("plain", 1024, 2, "shared")
    assert (big["memory_mb"], big["env"]["SLURM_MEM_PER_NODE"], big["arguments"]) == (8192, "8192", ["hg38"])
    assert [(each.file, each.line) for each in reading.warnings] == [("align.sbatch", 3)]


def test_a_file_that_becomes_several_jobs_is_awaited_whole():
    text = '[steps.split]\nfile = "split.sub"\n' + A
    _, second, last = read(text + 'after = "split"').steps
    assert (second.name, second.part_of) == ("split (part 2)", "split")
    assert [each["step"] for each in last.after] == ["split", "split (part 2)"]
    with pytest.raises(JobFileError, match="split becomes 2 jobs"):
        read(text + 'after = "split.each"')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (A + 'after = "b"\n[steps.b]\ncommand = "true"\nafter = "a"', "in a cycle: a → b → a"),
        (A + 'after = "a"', "in a cycle: a → a"),
        (B + 'after = ["aa"]', "line 5: step b: after: no step is named 'aa'. Did you mean a?"),
        (B + 'after = ["a:ok"]', "'ok' is not one of succeeded, failed, ended, started"),
        (B + 'tasks = 2\nafter = ["a.each"]', "line 6: step b: after: step a has no task 1 to wait for"),
        (B + "after = [{ step = 1 }]", "after must be a list of steps"),
        (B + "after = [true]", "after must be a list of steps"),
        ('[steps.1]\ncommand = "true"\n' + A + "after = [1]", 'For the step, write "1"'),
        (A + "cpu = 2", "line 3: step a: 'cpu' is not a key here. Did you mean cpus?"),
        (B + 'needs = ["a"]', "Did you mean after?"),
        (A + 'cpus = "2"', "line 3: step a: cpus must be a whole number from 1, without quotes"),
        (A + "time = 90", "time: '90' needs a unit"),
        (A + "start_after = 2030-01-31T14:00:00", "must be a time with its zone"),
        (A + 'tasks = 2\narray = "1-2"', "line 4: step a: give tasks or array, not both"),
        (A + 'memory = "1G"\nmemory_mb = 2', "give memory or memory_mb, not both"),
        (A + 'inputs = ["gone"]', "there is no file or folder 'gone'"),
        ("[steps.a]\ncpus = 1", "line 1: step a: give it a command, a script or a file"),
        ('[steps.a]\nscript = "#SBATCH -n 4"', "Save it as a file"),
        ('[steps.a]\nfile = "gone.sh"', "line 2: step a: cannot read gone.sh"),
        ('[steps.a]\nfile = "bad.sbatch"', "bad.sbatch, line 3: "),
        ('[steps.a]\nfile = "inner.toml"', "one graph cannot hold another"),
        ("[defaults]\ngpus = -1\n" + A, "line 2: defaults: gpus must be a whole number from 0"),
        ("retries = 1\n" + A, "line 1: retries belongs under [defaults]"),
        ('[step.a]\ncommand = "true"', "Did you mean steps?"),
        ('[[steps]]\nname = "a"', "headed [steps.NAME]"),
        ('[steps.v1.x]\ncommand = "true"', 'goes in quotes: [steps."v1.x"]'),
        ('[steps."a\\nb"]\ncommand = "true"', "a name is one line"),
        (A + A, "line 3: it is not valid TOML: [steps.a] is given twice"),
        (A + "memory = 4G", "line 3: it is not valid TOML: Expected newline"),
        ("[steps.a]\ncommand = “true”", "a curly quote"),
        (f"```toml\n{A}```", "``` is Markdown"),
        (A + "keep = " + "[" * 100_000, "nested too deeply"),
        (A + "x." * 100_000 + "y = 1", "line 3: a key may have at most 20 dotted parts"),
        (A + "cpus = " + "9" * 100_000, "too many digits"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_mistake_is_refused_with_its_place_and_cause(text, message):
    with pytest.raises(JobFileError) as refusal:
        read(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("module", "limit", "value", "message"),
    [
        (graph, "MAX_STEPS", 2, "at most 2 steps"),
        (graph, "MAX_EDGES", 1, "at most 1 dependencies"),
        (steps, "MAX_SPELT_OUT_BYTES", 150, "may come to at most 150 B"),
        (graph, "MAX_RUNS", 2, "at most 2 gaps"),
    ],
)
def test_limits(monkeypatch, module, limit, value, message):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(JobFileError, match=message):
        read('[defaults]\nfile = "align.sbatch"\n[steps]\na = {}\nb.array = "1-7:2"\nc.after = ["a", "b"]')


@pytest.mark.parametrize(
    ("written", "script"),
    [
        ("\n\n    #!/usr/bin/python3\n    if 1:\n        print(1)\n    ", "#!/usr/bin/python3\nif 1:\n    print(1)\n"),
        ("\n#!/bin/sh\ncat <<END\n  \nEND\n", "#!/bin/sh\ncat <<END\n  \nEND\n"),
    ],
)
def test_an_indented_script_is_run_by_its_own_interpreter(written, script):
    assert jobs(f'[steps.a]\nscript = """{written}"""\n')["a"]["script"] == script
