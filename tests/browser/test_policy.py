import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from gridconsole.client import Client
from gridconsole.client.policy import Queue

MISSPELT = "((SlotID < 3) && (GPUGPU =?= True)) || ((SlotID > 2) && (GPGPU =!= True))"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def pool(console, unique):
    return console.admin.add_pool(unique("pool")).name


@pytest.fixture
def node(console, pool, unique):
    name = unique("node")
    agent = console.node(name, "--cpus=8", "--memory-mb=64G", "--simulate-gpus=2", '--attr=Rack="North"', pool=pool)
    yield name
    agent.stop()
    console.admin.revoke_node(name)


def group(within, name):
    return within.get_by_role("group", name=name)


def press(within, name):
    within.get_by_role("button", name=name).click()


def completions(field):
    field.focus()
    return field.evaluate("field => [...field.list.options].map(option => option.value)")


def save(page, version):
    press(page, "Save")
    expect(page.get_by_text(f"Saved version {version}.")).to_be_visible()


def test_a_rule_is_built_without_an_expression_and_holds_until_it_is_rolled_back(page, console, pool, node):
    page.goto(f"/policy?pool={pool}")
    press(page, "Add a rule")
    nodes = group(page, "On nodes where")
    press(nodes, "Add a condition")
    attribute, value = nodes.get_by_label("Attribute").nth(1), nodes.get_by_label("Value").nth(1)
    assert "Rack" in completions(attribute)
    attribute.fill("Rack")
    assert completions(value) == ["North"]
    value.fill("South")
    expect(nodes).to_contain_text("selects no node")
    value.fill("North")
    page.get_by_label("Cores for each free GPU").fill("2")
    page.get_by_label("Memory for each free GPU").fill("8 GiB")
    expect(page.locator("#pending")).to_contain_text("2 cores and 8 GiB for each free GPU")
    expect(page.locator("#matches li", has_text="GPU reserve")).to_contain_text(node)
    page.get_by_label("Note").fill("Feed the GPUs")
    save(page, 1)

    [rule] = console.admin.policy(pool).reservations
    assert (rule.nodes, rule.cpus_per_gpu, rule.memory_mb_per_gpu) == ('GPUs > 0 && Rack == "North"', 2, 8192)
    without_gpu = console.admin.submit(["true"], pool=pool, cpus=6)
    with_gpu = console.admin.submit(["true"], pool=pool, cpus=6, gpus=1)
    assert console.admin.wait(with_gpu.id, 60).state == "completed"
    assert console.admin.job(without_gpu.id).state == "queued"
    assert "GPU reserve" in console.admin.why(without_gpu.id).summary

    page.get_by_role("link", name="History").click()
    expect(page.locator("#version-1")).to_contain_text("Feed the GPUs by admin")
    press(page, "Roll back to version 0")
    expect(page.locator("#version-2")).to_contain_text("In force")
    assert console.admin.wait(without_gpu.id, 60).state == "completed"


def test_a_misspelling_is_pointed_out_as_it_is_typed_and_its_correction_frees_the_gpus(page, console, pool, node):
    console.admin.change_policy(pool, start="false")
    marked = console.admin.submit(["true"], pool=pool, gpus=1, attributes={"GPGPU": "True"})
    page.goto(f"/policy?pool={pool}")
    press(page, "Presets")
    press(page.locator("#presets"), "Fixed GPU and CPU slots")
    start = group(group(page, "Group 1"), "accept jobs where")
    press(start, "Edit as text")
    start.get_by_label("Expression").fill("SlotID < < 3")
    expect(start).to_contain_text("Column 10")
    start.get_by_label("Expression").fill(MISSPELT)
    expect(start).to_contain_text("No node or job defines GPUGPU.")
    expect(start).to_contain_text(f"can match nothing, and would stay idle: slot1@{node} and slot2@{node}.")
    expect(start.get_by_label("Expression")).to_be_focused()

    press(start, "Edit as rows")
    expect(start.get_by_label("Attribute").nth(1)).to_have_value("GPUGPU")
    start.get_by_label("Attribute").nth(1).fill("GPGPU")
    effect = page.locator("#effects li", has_text="Can now run")
    expect(effect.get_by_role("link")).to_have_text([str(marked.id), f"slot1@{node}", f"slot2@{node}"])
    expect(page.locator("#warnings")).to_have_count(0)
    save(page, 2)
    assert console.admin.wait(marked.id, 60).state == "completed"


def test_queues_are_built_in_the_form_and_take_jobs(page, console, pool, node):
    page.goto(f"/policy?pool={pool}")
    press(page, "Add a queue")
    first, lines = group(page, "Queue 1"), page.locator(".queue > summary")
    expect(first.get_by_label("Name")).to_be_focused()
    page.keyboard.type("short")
    press(first, "Add a condition")
    first.get_by_label("Attribute").fill("Rack")
    first.get_by_label("Value").fill("North")
    first.get_by_label("Longest time").fill("0.3h")
    first.get_by_label("Default time").fill("1h")
    first.get_by_label("Least cores").fill("16")
    expect(first).to_contain_text("Default time: must be at most the longest time, 18m.")
    expect(lines).to_contain_text("1 to fix")
    first.get_by_label("Default time").fill("9m")
    expect(first).to_contain_text("takes jobs of 16 cores or more, but its nodes have 8 in all")
    first.get_by_label("Least cores").fill("2")
    first.get_by_label("Most queued per user").fill("3")
    first.get_by_label("takes whole nodes").check()
    expect(page.locator("#matches li", has_text="Queue short")).to_contain_text("1 node, 8 cores, 2 GPUs")
    expect(lines).to_contain_text("2 or more")

    press(first, "Duplicate")
    second = group(page, "Queue 2")
    expect(second.get_by_label("Name")).to_be_focused()
    page.keyboard.type("long")
    second.get_by_label("Longest time").fill("48h")
    lines.first.click()
    press(second, "Move up")
    expect(first.get_by_label("Name")).to_have_value("long")
    expect(second).to_be_hidden()

    page.locator("#line-order").click()
    page.get_by_role("radio", name="easy").check()
    save(page, 1)

    saved = console.admin.policy(pool)
    short = Queue(
        "short",
        'Rack == "North"',
        max_time_s=1080,
        default_time_s=540,
        min_cpus=2,
        max_queued_per_user=3,
        exclusive=True,
    )
    assert (saved.order, saved.queues) == ("easy", [replace(short, name="long", max_time_s=48 * 3600), short])
    job = console.admin.submit(["true"], pool=pool, queue="short", cpus=2)
    assert console.admin.wait(job.id, 60).state == "completed"
    listing = console.run("grid", "queues", f"--pool={pool}").stdout.splitlines()
    assert " ".join(listing[2].split()) == "short 18m 9m 2 or more any/3 1 0 0 whole nodes"
    assert "9m by default, longest 2d" in console.run("grid", "policy", "show", f"--pool={pool}").stdout


def test_a_save_that_comes_second_is_stopped_and_can_be_merged(page, console, pool, unique):
    other = console.admin.add_user(unique("grace"), "admin").name
    token = console.run("gridconsole", "token", other).stdout.strip()
    page.goto(f"/policy?pool={pool}")
    press(group(page, "Prefer jobs where"), "Edit as text")
    expect(page.get_by_label("Expression")).to_be_focused()
    page.keyboard.type("RequestGPUs")
    expect(page.locator("#standing")).to_contain_text("1 unsaved change")
    with Client(console.url, token) as grace:
        grace.change_policy(pool, start="LoadAvg < 7", note=MARKUP)

    page.get_by_label("Note").press("Enter")
    conflict = page.locator("#conflict")
    expect(conflict).to_contain_text(f"{other} saved version 1 while you were editing: “{MARKUP}”")
    expect(conflict).to_contain_text("LoadAvg < 7")
    expect(conflict).to_be_focused()
    expect(page.get_by_label("Expression")).to_have_value("RequestGPUs")
    assert console.admin.policy(pool).version == 1

    press(conflict, "Merge into my draft")
    expect(conflict).to_be_hidden()
    save(page, 2)
    saved = console.admin.policy(pool)
    assert (saved.start, saved.rank) == ("LoadAvg < 7", "RequestGPUs")
