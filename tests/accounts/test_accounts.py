from django.core import serializers
from django.test import Client

from gridconsole.accounts import audit, links
from gridconsole.accounts.models import ApiToken, AuditEvent

PASSWORD = "a long enough phrase"


def log_in(name, password):
    return Client().post("/api/v1/login", {"name": name, "password": password}, content_type="application/json")


def test_a_token_is_stored_only_as_a_hash_and_can_be_revoked(alice, bob):
    assert alice.token not in serializers.serialize("json", [*ApiToken.objects.all(), *AuditEvent.objects.all()])
    [token] = alice.rest("GET", "/tokens").json()["items"]
    assert token["last_used_at"] and bob.rest("DELETE", f"/tokens/{token['id']}").status_code == 404
    assert alice.rest("DELETE", f"/tokens/{token['id']}").status_code == 204
    assert alice.rest("GET", "/me").status_code == 401


def test_a_disabled_user_is_out_at_once(alice, admin):
    admin.rest("PATCH", "/users/alice", {"is_active": False})
    assert (alice.rest("GET", "/me").status_code, alice.get("/jobs").status_code) == (401, 302)


def test_a_sign_in_link_works_once(admin):
    link = links.SIGN_IN.url_for(admin.user)
    assert Client().get(link, follow=True).context["user"] == admin.user
    assert Client().get(link).status_code == 404


def test_a_password_link_sets_a_sound_password_once(admin):
    link = admin.rest("POST", "/users", {"name": "new"}).json()["password_link"]
    assert Client().get(link.replace("set-password", "sign-in")).status_code == 404
    assert Client().post(link, {"password": "password"}).status_code == 422
    assert Client().post(link, {"password": PASSWORD}).status_code == 302
    assert Client().get(link).status_code == 404
    assert log_in("new", PASSWORD).status_code == 201


def test_guessing_is_throttled_on_the_page_and_over_rest_together(alice):
    alice.rest("POST", "/me/password", {"password": PASSWORD})
    for _ in range(3):
        Client().post("/login", {"username": "alice", "password": "guess"})
        log_in("alice", "guess")
    assert log_in("alice", PASSWORD).status_code == 429
    assert Client().post("/login", {"username": "alice", "password": PASSWORD}).status_code == 429


def test_the_last_admin_stays_and_nobody_is_mapped_to_root(admin, alice):
    assert admin.rest("PATCH", "/users/ada", {"role": "user"}).status_code == 409
    assert admin.rest("PATCH", "/users/alice", {"unix_account": "root"}).status_code == 422
    assert admin.rest("POST", "/users", {"name": "ALICE"}).status_code == 409


def test_the_trail_says_who_changed_what(admin, alice, operator):
    job_id = alice.submit()
    operator.rest("POST", f"/jobs/{job_id}/hold")
    admin.rest("PATCH", "/users/alice", {"role": "operator"})
    trail = [
        (each["actor"], each["action"], each["target"], each["detail"])
        for each in admin.rest("GET", "/audit").json()["items"]
    ]
    assert trail[:3] == [
        ("ada", "changed", "alice", "role = operator"),
        ("olga", "held", str(job_id), ""),
        ("alice", "submitted", str(job_id), ""),
    ]


def test_the_longest_name_of_a_template_fits_in_the_audit_trail(db):
    target = f"{'o' * 100}/{'t' * 100}"
    audit.record("alice", "saved", "template", target)
    audit.about("template", target).get().full_clean()
