from datetime import timedelta

import pytest
from django.utils import timezone

from gridconsole.accounts.models import AuditEvent, Project
from gridconsole.policy.models import Booking


@pytest.fixture
def vision(admin, alice, bob):
    response = admin.rest("POST", "/projects", {"name": "vision", "members": ["alice"]})
    assert (response.status_code, response.json()["name"], response.json()["members"]) == (201, "vision", ["alice"])
    return Project.objects.get()


def test_each_change_is_in_the_audit_trail(admin, vision):
    for _ in range(2):
        assert admin.rest("PATCH", "/projects/vision", {"members": ["bob", "ada"]}).json()["members"] == ["ada", "bob"]
    assert admin.rest("DELETE", "/projects/vision").status_code == 204 and not Project.objects.exists()
    assert list(AuditEvent.objects.filter(kind="project").order_by("id").values_list("action", "detail")) == [
        ("added", "members = alice"),
        ("changed", "added ada, bob; removed alice"),
        ("removed", ""),
    ]


def test_a_user_lists_their_own_and_an_admin_all(admin, alice, bob, vision):
    assert [person.rest("GET", "/projects").json()["count"] for person in (admin, alice, bob)] == [1, 1, 0]


def test_only_an_admin_changes_them(alice, operator, vision):
    calls = [("POST", "/projects", {"name": "x"}), ("PATCH", "/projects/vision", {"members": []})]
    pages = ["/add-project", "/projects/vision/edit", "/projects/vision/remove"]
    for person in (alice, operator):
        assert {person.rest(*call).status_code for call in [*calls, ("DELETE", "/projects/vision")]} == {403}
        assert {person.post(page).status_code for page in pages} == {403}


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({"name": "VISION"}, 409, "name"),
        ({"name": "two words"}, 422, "name"),
        ({"name": "new", "members": ["alice", "nobody"]}, 422, "members"),
        ({"name": "new", "members": ["a\0"]}, 422, "members"),
        ({"name": "new", "allocation_units": -1}, 422, "allocation_units"),
        ({"name": "new", "allocation_ends_on": "2100-01-01"}, 422, "allocation_units"),
        ({"name": "new", "allocation_units": 1, "allocation_ends_on": "2001-01-01"}, 422, "allocation_ends_on"),
        ({"name": "new", "allocation_units": 1, "allocation_starts_on": "soon"}, 422, "allocation_starts_on"),
    ],
)
def test_a_refusal_names_the_field(admin, vision, body, status, field):
    response = admin.rest("POST", "/projects", body)
    assert (response.status_code, list(response.json()["fields"])) == (status, [field])
    assert Project.objects.count() == 1


def test_one_with_jobs_or_bookings_cannot_be_removed(admin, alice, pool, vision):
    now = timezone.now()
    Booking.objects.create(pool=pool, project=vision, starts_at=now, ends_at=now + timedelta(hours=1))
    assert "has 1 booking," in admin.rest("DELETE", "/projects/vision").json()["detail"]
    alice.submit(project="Vision")
    assert admin.post("/projects/vision/remove").status_code == 409
    assert "1 job and 1 booking" in admin.get("/projects/vision/edit").text


def test_the_pages_add_change_and_remove_one(admin, alice, bob):
    assert "No projects yet" in admin.get("/projects").text
    refused = admin.post("/add-project", {"name": "vision", "members": "alice carol"})
    assert "no user named &#x27;carol" in refused.text and "alice carol" in refused.text
    assert "alice, bob" in admin.post("/add-project", {"name": "vision", "members": "bob,\r\nalice"}, follow=True).text
    admin.post("/projects/vision/edit", {"members": "bob"})
    assert list(Project.objects.get().members.all()) == [bob.user]
    admin.post("/projects/vision/remove")
    assert admin.get("/projects/vision").status_code == 404


def test_a_change_leaves_the_other_fields_alone(admin, vision):
    def change(**fields):
        changed = admin.rest("PATCH", "/projects/vision", fields).json()
        return [changed[name] for name in ("members", "field_of_study", "left_units", "allocation_ends_on")]

    assert change(allocation_units=50, allocation_ends_on="2100-01-01") == [["alice"], "", 50, "2100-01-01"]
    assert change(field_of_study="Optics", allocation_units=70) == [["alice"], "Optics", 70, "2100-01-01"]
    assert change(allocation_units=None) == [["alice"], "Optics", None, None]
    assert "allocation_units = 70" in AuditEvent.objects.filter(kind="project")[1].detail


def test_the_form_gives_an_allocation_and_takes_it_away(admin, vision):
    form = {"members": "alice", "allocation_units": "10,000", "allocation_ends_on": "2100-01-01"}
    assert "of 10,000" in admin.post("/projects/vision/edit", form, follow=True).text
    assert 'value="2100-01-01"' in admin.get("/projects/vision/edit").text
    assert "No limit" in admin.post("/projects/vision/edit", form | {"allocation_units": ""}, follow=True).text
