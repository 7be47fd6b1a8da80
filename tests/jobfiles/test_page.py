"""A job file sent to the console, from its page and over REST."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from gridconsole.jobfiles import allowance
from gridconsole.jobfiles.dropped import DroppedFiles
from gridconsole.jobs.models import Job

MARKUP = '<img src=x onerror="alert(1)">'
SLURM = "#!/bin/bash\r\n#SBATCH --array=2-4 --time=30:00\r\n#SBATCH --output=melt-%a.log\r\n./melt\r\n"
CONDOR = "executable = run.sh\narguments = $(item)\ntransfer_input_files = data\nqueue from items.txt\n"
BESIDE = {"run.sh": "#!/bin/sh\necho $1\n", "items.txt": "north\nsouth\n", "data/a.csv": "1\n"}


def drop(person, files, **fields):
    uploads = [SimpleUploadedFile("upload", text.encode()) for text in files.values()]
    return person.post("/submit/file", {"files": uploads, "paths": list(files), "fresh": list(files), **fields})


def test_a_pasted_file_is_shown_and_only_then_submitted(alice):
    shown = alice.post("/submit/file", {"command": SLURM, "cwd": "/work"}).text
    assert (
        all(text in shown for text in ("Slurm script", "at most 30m", "/work/melt-4.log")) and not Job.objects.exists()
    )
    response = alice.post("/submit/file", {"command": SLURM, "cwd": "/work", "cpus": "3", "action": "submit"})
    job = Job.objects.get()
    assert (response.url, job.indices, job.cpus, job.time_limit_s) == (f"/jobs/{job.id}", "2-4", 3, 1800)


def test_a_job_file_typed_as_a_command_is_not_run_as_one(alice):
    response = alice.post("/submit", {"command": SLURM, "retries": "2"})
    assert (response.status_code, response.url) == (307, "/submit/file") and not Job.objects.exists()
    assert "not carried over: Retries" in alice.post(response.url, {"command": SLURM, "retries": "2"}).text


def test_the_job_file_is_found_among_dropped_files_and_sends_the_rest(alice):
    shown = drop(alice, {**BESIDE, "sweep": CONDOR})
    assert shown.context["preview"]["picked"] == ("sweep", CONDOR) and "run.sh south" in shown.text
    drop(alice, BESIDE, command=CONDOR, action="submit")
    sent = {each.path: each.executable for each in Job.objects.get().staged.inputs}
    assert sent == {"run.sh": True, "data/a.csv": False}


def test_a_graph_shows_its_steps_and_becomes_a_workflow(alice):
    graph, files = "JOB A a.sub\nJOB B a.sub\nPARENT A CHILD B\n", {"a.sub": "executable = /bin/true\nqueue\n"}
    assert "waits for A to succeed" in drop(alice, files, command=graph).text
    assert drop(alice, files, command=graph, action="submit").url.startswith("/workflows/")
    assert Job.objects.count() == 2


def test_the_consoles_own_disk_is_never_read(alice, tmp_path):
    (tmp_path / "items.txt").write_text("from-the-servers-disk\n")
    for name in ("items.txt", tmp_path / "items.txt"):
        text = f"executable = /bin/echo\narguments = $(item)\nqueue from {name}\n"
        response = alice.rest("POST", "/job-files/read", {"text": text, "folder": str(tmp_path)})
        assert response.status_code == 422 and "line 3" in response.json()["detail"]


def test_a_refusal_stands_at_its_line_and_markup_stays_text(alice):
    text = f"#!/bin/bash\n# {MARKUP}\n" + "\n" * 500 + "#SBATCH --time='<b>'\nhostname\n"
    response = alice.post("/submit/file", {"command": text, "file_name": MARKUP, "action": "submit"})
    assert [line.number for line in response.context["preview"]["lines"] if line.notes] == [503]
    assert response.status_code == 422 and "<img src=x" not in response.text and "<b>" not in response.text
    assert len(response.context["preview"]["lines"]) < 200 and not Job.objects.exists()


def test_what_this_console_lacks_can_be_left_out(alice):
    text = "#!/bin/bash\n#SBATCH -A old -p gone -L matlab\nhostname\n"
    assert alice.post("/submit/file", {"command": text}).text.count("Under “Override the file”") == 3
    without = {"project": "(none)", "queue": "(none)", "no_resources": "on", "action": "submit"}
    assert alice.post("/submit/file", {"command": text, **without}).status_code == 302


def test_rest_reads_and_submits(alice):
    body = {"text": CONDOR, "files": BESIDE, "memory_mb": "2G"}
    read = alice.rest("POST", "/job-files/read", body).json()
    assert ([argv[1:] for argv in read["argv"]], read["memory_mb"]) == ([["north"], ["south"]], 2048)
    assert not Job.objects.exists()
    assert alice.rest("POST", "/job-files", body).json()["job"] == Job.objects.get(task_count=2).id


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.in", ["a.in"]),
        ("./*/*.in", ["./sub/b.in"]),
        ("/work/*.in", ["/work/a.in"]),
        ("*/", ["sub/"]),
        ("sub/b.in", ["sub/b.in"]),
        ("../*", ["../work"]),
        ("/etc/*", []),
    ],
)
def test_dropped_files_match_patterns_as_a_disk_does(pattern, found):
    assert DroppedFiles(dict.fromkeys(["a.in", ".hidden.in", "sub/b.in"], b""), "/work").glob(pattern) == found


def test_files_dropped_with_a_script_go_with_it_unless_it_has_a_folder(alice):
    assert "so these are not sent: run.sh, items.txt" in drop(alice, BESIDE, command=SLURM, cwd="/work").text
    drop(alice, BESIDE, command=SLURM, action="submit")
    sent = {each.path: each.executable for each in Job.objects.get().staged.inputs}
    assert sent == {"run.sh": True, "items.txt": False, "data/a.csv": False}


@pytest.mark.parametrize("path", ["../up", "/etc/whole", "a\0b", "."])
def test_a_dropped_files_path_stays_inside_its_folder(alice, path):
    response = drop(alice, {path: "x"}, command=SLURM, action="submit")
    assert response.status_code == 422 and not Job.objects.exists()


ECHO = "executable = /bin/echo\narguments = $(item)\n"
HALF = {"half": ECHO + "queue in " + "x " * 2501}


def nodes(count):
    return "".join(f"JOB n{number} none NOOP\n" for number in range(count))


@pytest.mark.parametrize(
    ("text", "files", "words"),
    [
        (ECHO + "queue from rows", {"rows": "x\n" * 5001}, "over 5,000 tasks"),
        ("[steps.a]\nfile = 'half'\n[steps.b]\nfile = 'half'\n", HALF, "over 5,000 tasks"),
        (nodes(501), {}, "over 500 jobs"),
        ("".join(f"[steps.s{number}]\ncommand = 'true'\n" for number in range(501)), {}, "over 500 jobs"),
        (nodes(2) + "PARENT" + " n0" + " CHILD" + " n1" * 5001, {}, "over 5,000 dependencies"),
        (ECHO + "queue from rows", {"rows": "x\n" * 300_001}, "over 300,000 lines"),
        (ECHO + "include : long\n" * 100 + "queue", {"long": "#" * 200_000}, "over 16 MiB"),
        (ECHO + "#" * 512 * 1024 + "\nqueue", {}, "over 512 KiB"),
    ],
    ids=range(8),
)
def test_what_is_too_much_for_a_request_is_sent_to_the_command_line(alice, text, files, words):
    for response in (
        alice.rest("POST", "/job-files", {"text": text, "files": files}),
        drop(alice, files, command=text, fresh=[], action="submit"),
    ):
        assert response.status_code == 422 and words in response.text and "`grid submit FILE`" in response.text
    assert not Job.objects.exists()


def test_reading_stops_when_its_processor_time_is_spent(alice, monkeypatch):
    monkeypatch.setattr(allowance, "MAX_CPU_S", -1)
    assert "s to work out" in alice.rest("POST", "/job-files/read", {"text": HALF["half"]}).json()["detail"]


def test_a_long_plain_array_is_not_too_much(alice):
    body = {"text": "executable = /bin/echo\narguments = $(Process)\nqueue 1000000"}
    assert alice.rest("POST", "/job-files/read", body).json()["task_count"] == 1_000_000


def test_an_included_file_does_not_displace_the_one_that_names_it(alice):
    main, part = "# like other.sub\ninclude : ./common\nqueue\n", {"common": "executable = /bin/true\n"}
    assert drop(alice, {**part, "job": main}).context["preview"]["picked"] == ("job", main)
    shown = drop(alice, part, command=main).context["preview"]
    assert "picked" not in shown and shown["task_count"] == 1
    assert drop(alice, {"other.sub": CONDOR}, command=main).context["preview"]["picked"] == ("other.sub", CONDOR)


def test_a_dropped_file_that_would_not_reach_the_job_is_a_warning(alice):
    read = alice.rest("POST", "/job-files/read", {"text": CONDOR, "files": BESIDE | {"table.csv": ""}}).json()
    assert read["warnings"] == ["these are not sent, since transfer_input_files does not name them: table.csv"]


def test_dropping_only_a_folder_of_data_asks_for_the_job_file(alice):
    assert "There is no job file among these" in drop(alice, {"data/a.csv": "1"}, fresh=[]).text
