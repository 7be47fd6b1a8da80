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


def test_nodes_queues_resources_and_a_deadline_go_through_grid(console, unique):
    pool = console.admin.add_pool(unique("pool")).name
    licences = [{"name": name, "count": 4} for name in ("matlab", "ansys")]
    queues = [{"name": "short", "max_time_s": "1h"}, {"name": "long"}]
    console.admin.change_policy(pool, queues=queues, resources=licences)
    options = ["-N2", "--same=Rack", "-L", "MATLAB=2", "--resource=ansys", "--deadline=2100-01-01 12:00", "-t30m"]
    printed = console.run("grid", "submit", f"--pool={pool}", *options, "--", "true").stdout
    for text in ("short, the best that fits", "all with the same Rack", "ansys=1, matlab=2", "2100-01-01 12:00:00"):
        assert text in printed
    job_id = printed.split()[2].rstrip(":")
    assert console.run("grid", "jobs", "--queue=short").stdout.splitlines()[1].split()[::3][:2] == [job_id, "short"]
    assert "Queues that would take it: long" in console.run("grid", "edit", job_id, "-t2h").stderr

    changes = ["-t2h", "--queue=", "--resource=ansys=0", "--deadline=none", "--json"]
    job = json.loads(console.run("grid", "edit", job_id, *changes).stdout)
    assert (job["queue"], job["resources"], job["deadline"]) == ("long", {"matlab": 2}, None)
