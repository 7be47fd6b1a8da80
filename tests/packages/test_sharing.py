"""Who may use, publish to and manage a package, and which nodes may fetch it."""

import pytest

from gridconsole.pools.models import Node
from gridconsole.protocol import cache_key
from tests.conftest import Person
from tests.packages.conftest import publish


@pytest.fixture(autouse=True)
def solver(alice):
    return publish(alice).json()


def share(person, **changes):
    return person.rest("PATCH", "/packages/solver", changes)


def may_use(person):
    return person.rest("POST", "/jobs", {"command": ["run"], "packages": ["solver"]}).status_code == 201


def test_a_new_package_is_its_owners_alone(bob):
    assert not may_use(bob) and bob.rest("GET", "/packages").json()["count"] == 0
    assert "packages/solver" not in bob.get("/packages").text
    for path in ("/packages/solver", "/packages/solver/versions", "/packages/solver/jobs"):
        assert bob.rest("GET", path).status_code == 404
    assert bob.get("/packages/solver").status_code == 404


def test_a_project_may_use_it_and_then_publish_to_it(alice, bob, physics):
    outsider = Person("carol", "user")
    share(alice, project="physics", used_by="project")
    assert may_use(bob) and not may_use(outsider)
    assert publish(bob, files={"run": b"two"}).status_code == 403
    share(alice, published_by="project")
    assert publish(bob, files={"run": b"two"}).json()["publisher"] == "bob"
    assert publish(outsider, files={"run": b"three"}).status_code == 403
    assert share(bob, description="mine").status_code == bob.rest("DELETE", "/packages/solver").status_code == 403
    assert {bob.post(f"/packages/solver/{page}").status_code for page in ("settings", "remove")} == {403}
    physics.members.remove(bob.user)
    assert not may_use(bob) and publish(bob, files={"run": b"three"}).status_code == 403


def test_deleting_its_project_makes_it_private_again(alice, bob, physics):
    share(alice, project="physics", used_by="project", published_by="project")
    physics.delete()
    assert not may_use(bob) and may_use(alice)
    assert share(alice, description="Still mine").json()["used_by"] == "owner"


def test_only_an_operator_spreads_it_and_none_can_say_what_is_in_it(alice, bob, operator, admin, physics):
    assert share(alice, used_by="everyone").status_code == share(alice, on_every_node=True).status_code == 403
    assert share(operator, used_by="everyone").status_code == 200 and may_use(bob)
    assert publish(admin, files={"run": b"two"}).status_code == 403
    assert share(admin, project="physics", published_by="project").status_code == 403


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"used_by": "project"}, "project"),
        ({"project": "chemistry"}, "project"),
        ({"project": "physics", "published_by": "project"}, "used_by"),
    ],
)
def test_sharing_must_make_sense(alice, physics, changes, field):
    assert list(share(alice, **changes).json()["fields"]) == [field]


def test_a_removed_name_stays_its_owners(alice, bob):
    assert alice.post("/packages/solver/remove").url == "/packages" and not may_use(alice)
    assert publish(bob).status_code == 403
    assert publish(alice, files={"run": b"two"}).json()["version"] == "2"


def used_by(person):
    return person.rest("GET", "/storage").json()["used"]


def test_a_removed_package_frees_its_room_whoever_else_has_the_same_files(bob, solver):
    publish(bob, "copy")
    bob.rest("DELETE", "/packages/copy")
    assert bob.rest("DELETE", f"/storage/uploads/{solver['digest']}").status_code == 404


def test_a_version_that_is_brought_back_counts_against_whoever_did_that(alice, bob, physics, solver):
    share(alice, project="physics", used_by="project", published_by="project")
    publish(alice, files={"run": b"two"})
    alice.rest("DELETE", "/packages/solver/versions/1")
    assert publish(bob).json()["publisher"] == "bob"
    assert bob.rest("DELETE", f"/storage/uploads/{solver['digest']}").status_code == 409
    before = used_by(bob)
    alice.rest("DELETE", "/packages/solver")
    assert used_by(bob) == before - solver["size"]


def test_the_settings_page_shares_it_and_its_description_stays_text(alice, bob, physics):
    form = {"description": "<b>fast</b>", "project": "physics", "used_by": "project", "published_by": "owner"}
    assert alice.post("/packages/solver/settings", form).status_code == 302
    job_id = alice.submit(packages=["solver"], name="private-name")
    for path in ("/packages?q=fast", "/packages/solver"):
        assert "&lt;b&gt;fast" in bob.get(path).text
    assert f"job-{job_id}" in alice.get("/packages/solver").text
    assert f"job-{job_id}" not in bob.get("/packages/solver").text


def offered(node, held="solver"):
    return [each["version"] for each in node.http.get("/agent/packages", {"held": held}).json()["packages"]]


def can_fetch(node, version):
    return node.http.get(f"/agent/blobs/{version['digest']}").status_code == 200


def test_a_node_is_offered_new_versions_of_only_what_it_has_run(alice, bench, join):
    user = join("n1")
    alice.submit(packages=["solver"])
    bench.run_to_the_end()
    stranger, second = join("n2"), publish(alice, files={"run": b"two"}).json()
    assert offered(user) == ["2"] and can_fetch(user, second)
    assert offered(user, held="") == []
    assert offered(stranger) == [] and not can_fetch(stranger, second)


def test_every_node_is_offered_one_that_an_operator_keeps_there(operator, node, solver):
    share(operator, on_every_node=True)
    assert offered(node, held="") == ["1"] and can_fetch(node, solver)
    share(operator, on_every_node=False)
    assert offered(node) == [] and not can_fetch(node, solver)


def test_only_online_nodes_count_as_holding_it(alice, join, solver):
    join("n1"), join("n2")
    Node.objects.update(cached=cache_key(solver["digest"]), can_stage=True)
    Node.objects.filter(name="n2").update(online=False)
    assert alice.rest("GET", "/packages/solver").json()["newest"]["nodes"] == 1
