"""Editing queues, caps, shares and counted resources."""

import re
import tomllib
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from gridconsole.accounts.models import Project
from gridconsole.policy import changes, files
from gridconsole.policy.document import PolicyDocument, Queue
from gridconsole.policy.editor.presets import SANTOS_DUMONT
from gridconsole.policy.models import PolicyVersion
from tests.conftest import Person
from tests.policy.test_api import FULL, POLICY, patch
from tests.policy.test_pages import MARKUP, Form, in_force, opened

# Hours, least and most cores, running and queued per user.
SANTOS_DUMONT_TABLE = {
    "cpu": (48, 504, 1200, 4, 24),
    "cpu_small": (2, 24, 480, 4, 24),
    "cpu_dev": (0.3, 24, 96, 1, 1),
    "cpu_scal": (18, 1224, 3072, 1, 8),
    "cpu_long": (744, 24, 240, 1, 1),
    "mesca2": (48, 1, 240, 1, 6),
}
TWINS = {name.replace("cpu", "nvidia"): name for name in SANTOS_DUMONT_TABLE} | {"phi": "cpu", "phi_dev": "cpu_dev"}


def preview(admin, **parts):
    response = admin.rest("POST", f"{POLICY}/preview", parts)
    assert response.status_code == 200, response.text
    return response.json()


def warnings(admin, **parts):
    return [(each["field"], each["text"]) for each in preview(admin, **parts)["warnings"]]


@pytest.mark.parametrize("way", ["preset", "file"])
def test_the_santos_dumont_example_is_its_table(admin, bench, way):
    bench.node("thin", cpus=24)
    bench.node("k40", cpus=24, gpus=2)
    bench.node("xeon-phi", cpus=24, attributes={"XeonPhi": "true"})
    bench.node("fat", cpus=240)
    if way == "preset":
        form = opened(admin).press("preset santos-dumont").press("preset santos-dumont")
    else:
        upload = SimpleUploadedFile("example.toml", SANTOS_DUMONT.read_bytes())
        form = Form(admin, admin.post("/policy/import", {"file": upload}))
    assert "text" not in form.fields.values()
    form.press("save")

    queues = in_force(admin)["queues"]
    assert sorted(each["name"] for each in queues) == sorted({*SANTOS_DUMONT_TABLE, *TWINS}) and len(queues) == 13
    nodes = {"cpu": ["thin"], "nvidia": ["k40"], "phi": ["xeon-phi"], "mesca2": ["fat"]}
    for queue, reach in zip(queues, preview(admin)["queues"], strict=True):
        name = queue["name"]
        hours, *counts = SANTOS_DUMONT_TABLE[TWINS.get(name, name)]
        assert (queue["max_time_s"], queue["default_time_s"]) == (round(hours * 3600), round(hours * 1800))
        assert [queue[key] for key in ("min_cpus", "max_cpus", "max_running_per_user", "max_queued_per_user")] == counts
        assert (queue["exclusive"], queue["open"]) == (name != "mesca2", True)
        assert reach["nodes"] == nodes[name.partition("_")[0]]


@pytest.mark.parametrize(
    ("body", "field", "cause"),
    [
        ({"queues": [{"name": "q", "min_cpus": 2000, "max_cpus": 8}]}, "queues.0.max_cpus", "least cores, 2,000"),
        (
            {"queues": [{"name": "q", "max_time_s": "2h", "default_time_s": 7201}]},
            "queues.0.default_time_s",
            "time, 2h",
        ),
        ({"queues": [{"name": "q", "max_time_s": "48"}]}, "queues.0.max_time_s", "needs a unit"),
        ({"queues": [{"name": "q", "max_queued_per_user": 0}]}, "queues.0.max_queued_per_user", "at least 1"),
        ({"queues": [{"name": "a b"}]}, "queues.0.name", "letters, digits"),
        ({"queues": [{"name": "q", "nodes": "(a"}]}, "queues.0.nodes", "column"),
        ({"queues": [{"name": "q", "users": ["a,b"]}]}, "queues.0.users", "item 0 must be"),
        *(
            ({"queues": [{"name": "q", "units_per_gpu_hour": rate}]}, "queues.0.units_per_gpu_hour", "a number from 0")
            for rate in (-1, True, "1", 10**400, float("nan"))
        ),
        ({"queues": [{"name": "cpu"}, {"name": "CPU"}]}, "queues", "letter case"),
        ({"resources": [{"name": "a", "count": 1}, {"name": "A", "count": 1}]}, "resources", "two are named 'A'"),
        ({"shares": [{"name": "a", "share": 1}, {"name": "A", "share": 1}]}, "shares", "two are named 'A'"),
        ({"shares": [{"name": "a", "share": 0}]}, "shares.0.share", "at least 1"),
        ({"caps": [{"gpus": 1}, {"cpus": 1}]}, "caps", "two are on each user"),
        ({"caps": [{"name": "Al", "gpus": 1}, {"name": "al", "gpus": 2}]}, "caps", "two are on user al"),
        ({"caps": [{"evictable_beyond": True}]}, "caps", "item 0 must limit cores, memory or GPUs"),
        ({"caps": [{"per": "queue", "gpus": 1}]}, "caps.0.per", "'user' or 'project'"),
        ({"order": "random"}, "order", "'fair', 'easy' or 'fcfs'"),
        ({"half_life_s": 0}, "half_life_s", "from 1s"),
    ],
)
def test_a_refusal_names_the_field_and_the_cause(admin, body, field, cause):
    response = patch(admin, **body)
    assert response.status_code == 422 and cause in response.json()["fields"][field]


def test_everything_is_typed_into_the_form(admin):
    form = opened(admin)
    for part in ("queues", "caps", "resources", "shares", "groups"):
        form = form.press(f"add {part}")
    queue = {"name": " dev ", "users": "alice, bob,", "projects": "lab", "max_time_s": "0.3h", "max_cpus": "1,200"}
    queue |= {"closed": "on", "priority": "-5", "units_per_core_hour": "0.5", "units_per_gpu_hour": ""}
    typed = {f"queues.0.{name}": text for name, text in queue.items()}
    typed |= {"caps.0.per": "project", "caps.0.gpus": "0", "caps.0.memory_mb": "1T", "caps.0.evictable_beyond": "on"}
    typed |= {"resources.0.name": "matlab", "resources.0.count": "5", "shares.0.name": "lab", "shares.0.share": "3"}
    typed |= {"order": "fcfs", "patience_s": "12h", "half_life_s": "", "overflow_pool": "cloud"}
    form.press("save", typed | {"groups.0.owner": "lab"})
    who = {"users": ["alice", "bob"], "projects": ["lab"], "open": False}
    expected = PolicyDocument(
        queues=[Queue(name="dev", max_time_s=1080, max_cpus=1200, priority=-5, units_per_core_hour=0.5, **who)],
        caps=[{"per": "project", "gpus": 0, "memory_mb": 1024**2, "evictable_beyond": True}],
        resources=[{"name": "matlab", "count": 5}],
        shares=[{"name": "lab", "share": 3}],
        groups=[{"name": "Group", "owner": "lab"}],
        order="fcfs",
        patience_s=12 * 3600,
        overflow_pool="cloud",
    )
    assert in_force(admin).items() >= expected.model_dump().items()


def test_a_duplicate_is_a_copy_that_stands_after_its_original(admin):
    wide, plain = patch(admin, queues=FULL["queues"][::-1]).json()["queues"]
    form = opened(admin).press("copy queues.0").press("copy queues.0")
    form.press("save", {"queues.1.nodes.clauses.0.value": "48"})
    copies = [wide | {"name": "Wide_3", "nodes": "TotalCpus >= 48"}, wide | {"name": "Wide_2"}]
    assert in_force(admin)["queues"] == [wide, *copies, plain]
    assert opened(admin).press("copy queues.9").status_code == 400


def test_a_refused_draft_unfolds_what_has_to_be_fixed(admin):
    patch(admin, queues=[{"name": "a"}, {"name": "b"}])
    typed = {"queues.1.users": "alice, b/c", "queues.1.units_per_gpu_hour": "1,5", "patience_s": "soon"}
    form = opened(admin).press("add caps").press("save", typed)
    page = form.response.text
    assert form.response.status_code == 422 and form.fields.items() >= typed.items()
    for text in ("Users: name 2 must be", "Units a GPU-hour: must be a number", "Must limit cores, memory or GPUs."):
        assert text in page
    folds = ("queue-0", "queue-1", "order", "shares", "caps")
    assert [each for each in folds if f'id="fold-{each}" open' in page] == ["queue-1", "order", "caps"]


def test_a_merge_that_makes_a_queue_impossible_is_shown_and_not_saved(admin):
    patch(admin, queues=[{"name": "q"}])
    form = opened(admin)
    patch(Person("grace", "admin"), queues=[{"name": "q", "max_cpus": 4}])
    form = form.press("merge 2", {"queues.0.min_cpus": "8"}).press("save")
    assert "Most cores: must be at least the least cores, 8." in form.response.text
    assert in_force(admin)["version"] == 2


@pytest.mark.parametrize("key", [key for key in Queue.model_fields if key != "name"])
def test_a_change_to_any_setting_of_a_queue_is_a_difference(key):
    changed = PolicyDocument(queues=[{"name": "q", key: FULL["queues"][1][key]}])
    [change] = changes.between(PolicyDocument(queues=[{"name": "q"}]), changed)
    assert change.subject.startswith("Queue “q”, ") and change.before and change.after


def test_history_puts_the_rest_in_words(admin):
    patch(admin, **{key: FULL[key] for key in FULL.keys() - {"start", "rank", "reservations", "groups", "queues"}})
    patch(admin, queues=[{"name": "q", "max_time_s": "18m", "min_cpus": 24, "max_cpus": 1200}])
    found = admin.rest("GET", f"{POLICY}/versions/2?against=0").json()["changes"]
    assert {each["subject"]: each["after"] for each in found} == {
        "Queue “q”": "nodes: true\nlongest time: 18m\ncores: 24 to 1,200",
        "Job order": "easy",
        "Patience": "1d 12h",
        "Half-life of usage": "14d",
        "Share of “lab”": "3,000",
        "Cap on each user": "0 GPUs",
        "Cap on project lab": "2,000 cores, 1500 MiB; evictable work beyond",
        "Resource “MATLAB”": "0",
        "Overflow pool": "cloud",
    }


def test_a_policy_stored_without_the_newer_keys_opens_unchanged(admin, pool):
    groups = [{"name": name, "nodes": "true", "start": "false", "rank": "", "slots": []} for name in ("a", "A")]
    stored = {"start": "LoadAvg < 1", "rank": "0", "groups": groups, "reservations": []}
    PolicyVersion.objects.create(pool=pool, number=1, document=stored, author="ada")
    opened(admin).press("save")
    assert in_force(admin)["version"] == 1
    assert set(tomllib.loads(admin.rest("GET", f"{POLICY}/export").text)) == {"start", "rank", "groups"}


def test_an_export_leaves_out_defaults_and_writes_times_in_words(admin):
    patch(admin, queues=[{"name": "q", "max_time_s": 1080, "open": True}], caps=[{"gpus": 0}], patience_s=7200)
    assert tomllib.loads(admin.rest("GET", f"{POLICY}/export").text) == {
        "start": "true",
        "rank": "0",
        "patience_s": "2h",
        "queues": [{"name": "q", "max_time_s": "18m"}],
        "caps": [{"per": "user", "gpus": 0}],
    }


def test_queues_are_set_against_the_nodes(admin, bench):
    queues = [
        {"name": "fits", "min_cpus": 12},
        {"name": "wide", "nodes": "TotalGPUs > 0", "min_cpus": 9},
        *({"name": name, "nodes": "TotalCpu > 4"} for name in ("typo", "copy")),
    ]
    assert [field for field, _ in warnings(admin, queues=queues)] == ["queues.2.nodes"]
    bench.node("small", cpus=4)
    bench.node("large", cpus=8, gpus=2)
    assert preview(admin, queues=queues)["queues"][:3] == [
        {"nodes": ["large", "small"], "cpus": 12, "gpus": 2},
        {"nodes": ["large"], "cpus": 8, "gpus": 2},
        {"nodes": [], "cpus": 0, "gpus": 0},
    ]
    expected = [
        ("queues.2.nodes", "No node or job defines TotalCpu. Did you mean TotalCpus?"),
        ("queues.1.min_cpus", "Queue “wide” takes jobs of 9 cores or more, but its nodes have 8 in all."),
        ("queues.2.nodes", "Queue “typo” selects no node."),
        ("queues.3.nodes", "Queue “copy” selects no node."),
    ]
    assert warnings(admin, queues=queues) == expected
    assert patch(admin, queues=queues).json()["warnings"] == [text for _, text in expected]


def test_a_queue_may_select_some_fixed_slots(admin, bench):
    bench.node("split", cpus=8, gpus=1)
    groups = [{"name": "g", "slots": [{"cpus": 2, "gpus": 1}, {"cpus": 6}]}]
    parts = {"groups": groups, "queues": [{"name": "plain", "nodes": "GPUs == 0"}]}
    assert preview(admin, **parts)["queues"] == [{"nodes": ["split"], "cpus": 6, "gpus": 0}]
    assert patch(admin, **parts).json()["warnings"] == []
    assert admin.rest("GET", "/pools/default/queues").json()["items"][0]["cpus"] == 6


def test_the_preview_names_jobs_that_a_queue_or_an_owner_would_move(admin, alice, bench):
    bench.node("small", cpus=1)
    bench.node("large", cpus=4)
    patch(admin, queues=[{"name": "q"}])
    waiting = alice.submit(queue="q", rerunnable=False)

    def effects(**parts):
        found = preview(admin, **parts)["effects"]
        return [(each["job_ids"], each["lost"]["nodes"], each["slots_after"]) for each in found]

    assert effects(queues=[{"name": "q", "priority": 1}]) == []
    assert effects(queues=[{"name": "q", "nodes": "TotalCpus > 1"}]) == [([waiting], ["small"], 1)]
    assert effects(queues=[{"name": "renamed"}]) == [([waiting], ["large", "small"], 0)]
    assert effects(groups=[{"name": "g", "nodes": "TotalCpus > 1", "owner": "lab"}]) == [([waiting], ["large"], 1)]


@pytest.mark.parametrize("page", ["queues.md", "policy-file.md"])
def test_the_manuals_examples_are_valid(page):
    examples = re.findall("```toml\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text(), re.DOTALL)
    assert examples and all(files.from_file(each) != PolicyDocument() for each in examples)


def test_closing_every_queue_is_warned_of(admin):
    closed = {"name": "a", "open": False}
    assert warnings(admin, queues=[closed, {"name": "b"}]) == []
    assert warnings(admin, queues=[closed]) == [("queues", "Every queue is closed, so no job can be submitted.")]


def test_names_of_nobody_are_warned_of(admin, alice):
    Project.objects.create(name="Lab")
    admin.rest("POST", "/pools", {"name": "cloud"})

    def naming(user, project, pool):
        return warnings(
            admin,
            queues=[{"name": "q", "users": ["ada", user], "projects": [project]}],
            caps=[{"gpus": 1}, {"name": user, "gpus": 1}, {"per": "project", "name": project, "gpus": 1}],
            shares=[{"name": project, "share": 2}],
            groups=[{"name": "g"}, {"name": "h", "owner": project}],
            overflow_pool=pool,
        )

    assert naming("ALICE", "lab", "cloud") == []
    assert naming("alice", "Lab", "default") == [
        ("overflow_pool", "A pool cannot overflow into itself, so no job will move.")
    ]
    assert dict(naming("lab", "alice", "fog")) == {
        **dict.fromkeys(("queues.0.users", "caps.1.name"), "There is no user named “lab”."),
        **dict.fromkeys(
            ("queues.0.projects", "caps.2.name", "shares.0.name", "groups.1.owner"),
            "There is no project named “alice”.",
        ),
        "overflow_pool": "There is no pool named “fog”, so no job will move.",
    }


def test_taking_away_what_waiting_jobs_use_is_warned_of(admin, alice):
    patch(admin, queues=[{"name": "cpu"}, {"name": "unused"}], resources=[{"name": "MATLAB", "count": 5}])
    for count in (1, 3):
        alice.submit(queue="cpu", resources={"matlab": count})
    assert warnings(admin, queues=[{"name": "CPU"}], resources=[{"name": "matlab", "count": 3}]) == []
    assert warnings(admin, resources=[{"name": "matlab", "count": 2}]) == [
        ("resources.0.count", "“matlab” has 2, so 1 job asking for more would wait until edited.")
    ]
    assert patch(admin, queues=[{"name": "renamed"}], resources=[]).json()["warnings"] == [
        "There is no queue “cpu”, so 2 jobs in it would wait until edited.",
        "There is no counted resource “matlab”, so 2 jobs asking for it would wait until edited.",
    ]


def test_users_read_the_queues_and_their_load(admin, alice, bench):
    bench.node(cpus=2)
    patch(admin, queues=[{"name": "Small", "max_time_s": "2h", "max_cpus": 1200}, {"name": "idle", "nodes": "false"}])
    alice.submit(queue="small", task_count=5)
    bench.settle()
    keys = ("name", "max_time_s", "node_count", "cpus", "running", "queued")
    listed = alice.rest("GET", "/pools/default/queues").json()["items"]
    assert [[each[key] for key in keys] for each in listed] == [["Small", 7200, 1, 2, 2, 3], ["idle", None, 0, 0, 0, 0]]
    patch(admin, caps=FULL["caps"], resources=FULL["resources"])
    page = alice.get("/policy").text
    assert all(text in page for text in ("up to 1,200", "1 node, 2 cores", "2,000 cores, 1500 MiB", "of MATLAB"))


def test_text_stays_text(admin, alice):
    named = {"caps": [{"name": MARKUP, "gpus": 1}], "shares": [{"name": MARKUP, "share": 1}], "overflow_pool": MARKUP}
    patch(admin, queues=[{"name": "q"}], groups=[{"name": "g", "owner": MARKUP}], **named)
    typed = {f"queues.0.{name}": MARKUP for name in ("name", "users", "min_cpus", "max_time_s", "priority")}
    pages = [admin.get("/policy"), admin.get("/policy/history"), alice.get("/policy")]
    pages.append(opened(admin).press("save", typed | {"order": MARKUP}).response)
    assert all("&lt;" in each.text and MARKUP not in each.text for each in pages)
