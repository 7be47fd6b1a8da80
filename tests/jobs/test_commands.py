"""`grid` against a real console: the options for matching, and why a job waits."""

import json

MARKUP = '"[bold]x[/bold] :smile: \\033[31m"'


def test_the_effective_request_is_printed_and_can_be_edited(console, unique):
    project = console.admin.add_project(unique("vision"), ["admin"]).name
    options = ["--gpu-model=a100", "--gpu-memory=40G", "--attr=+GPGPU=True", f"--attr=MY.Note = {MARKUP}"]
    submitted = console.run("grid", "submit", *options, "--rank=Memory", f"--project={project}", "--", "true")
    for text in ('1 for each task, with "a100"', "at least 40 GiB", "GPGPU = True", f"Note = {MARKUP}", project):
        assert text in submitted.stdout
    assert submitted.returncode == 0 and submitted.stderr.startswith("Warning: ")
    job_id = submitted.stdout.split()[2].rstrip(":")

    changes = ["--attr=note=", "--attr=gpgpu=False", "--attr=New=1", "--gpus=2", "--rank=", "--project=", "--json"]
    job = json.loads(console.run("grid", "edit", job_id, *changes).stdout)
    assert job["attributes"] == {"gpgpu": "False", "New": "1"}
    assert (job["gpus"], job["gpu_model"], job["rank"], job["project"]) == (2, "a100", "", None)


def test_a_waiting_job_is_explained_everywhere(console):
    submitted = console.run("grid", "submit", "--json", '--requirements=OpSys == "[b]PLAN9"', "--", "true")
    job = json.loads(submitted.stdout)
    assert job["warnings"] and not submitted.stderr
    why = console.admin.why(job["id"])
    for command in (["jobs"], ["show", str(job["id"])], ["why", str(job["id"])]):
        printed = console.run("grid", *command).stdout
        assert why.summary in printed
    assert "Ruled out:" in printed and "[b]PLAN9" in printed and why.reasons[0].nodes[0] in printed


def test_a_syntax_error_names_the_field_and_the_column(console):
    refused = console.run("grid", "submit", "--requirements=Memory > > 1", "--", "true")
    assert refused.returncode and "requirements: column 10" in refused.stderr
