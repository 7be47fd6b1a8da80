"""Which account and role a provider's people get, and what they keep when they leave."""

from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from gridconsole.accounts import services, tokens
from gridconsole.accounts.mapping import account_of
from gridconsole.accounts.models import AuditEvent, Identity, User
from gridconsole.accounts.requests import NewToken
from gridconsole.pools.models import Intent

PASSWORD = "a long enough phrase"


def token_of(name):
    secret = tokens.create_token(User.objects.get(username=name), NewToken())[1]
    return Client(headers={"Authorization": f"Bearer {secret}"})


def is_in(client):
    return client.get("/api/v1/me").status_code == 200


def trail(name):
    events = AuditEvent.objects.filter(actor="(single sign-on)", target=name).order_by("id")
    return list(events.values_list("action", "detail"))


def waiting(admin):
    [identity] = [each for each in admin.rest("GET", "/identities").json()["items"] if each["user"] is None]
    return identity


def lapse(name):
    User.objects.filter(username=name).update(access_ends_at=timezone.now() - timedelta(seconds=1))


def test_the_subject_is_who_someone_is_whatever_they_are_called(site, admin):
    assert site.who("s1", "ann", email="ann@example.org") == ("ann", "user")
    assert site.who("s1", "renamed", email="new@example.org") == ("ann", "user")
    assert site.who("s2", "ann", email="ann@example.org") is None


def test_the_same_subject_at_another_issuer_is_someone_else_until_an_admin_says_not(site, admin):
    site.who("s1", "ann")
    Identity.objects.update(issuer="https://former.example")
    assert site.who("s1") is None
    assert admin.rest("POST", "/identities", {"user": "ann", "subject": "s1"}).status_code == 201
    assert site.who("s1") == ("ann", "user") and Identity.objects.count() == 1


@pytest.mark.parametrize("name", ["ada", "ADA"])
def test_a_local_account_is_not_taken_over(site, admin, name):
    refused = site.sign_in("s1", name, ["grid-admins"])
    assert refused.status_code == 403 and "has to approve you" in refused.text and not is_in(refused.client)
    assert waiting(admin)["obstacle"] == f"There is already an account named {name}."
    assert "1 sign-in waiting for approval" in admin.get("/users").text and User.objects.count() == 1


def test_linking_keeps_the_tokens_and_removes_the_password(site, admin, alice):
    services.set_password(alice.user, PASSWORD)
    site.who("s1", "alice")
    page = f"/identities/{waiting(admin)['id']}"
    assert admin.post(page, {"account": "new", "user": "alice"}).status_code == 422
    assert admin.post(page, {"account": "existing", "user": "nobody"}).status_code == 422
    assert admin.post(page, {"account": "existing", "user": "alice"}).url == "/users"
    assert Client().post("/login", {"username": "alice", "password": PASSWORD}).status_code == 200
    assert site.who("s1") == ("alice", "user") and alice.rest("GET", "/me").status_code == 200
    assert alice.rest("POST", "/me/password", {"password": PASSWORD}).status_code == 409
    assert "your password is changed there" in site.sign_in("s1").client.post("/password", {"password": PASSWORD}).text


def test_an_account_and_an_identity_each_have_one_link(site, admin, alice, bob):
    def link(user, subject):
        return admin.rest("POST", "/identities", {"user": user, "subject": subject}).status_code

    assert [link("alice", "s1"), link("alice", "s2"), link("bob", "s1"), link("bob", "")] == [201, 409, 409, 422]
    assert site.who("s1", "someone") == ("alice", "user") and Identity.objects.count() == 1


@pytest.mark.parametrize("name", [None, "Ann Smith", "../ann", "аnn", "<b>ann</b>", "a\0b", "a" * 300, 7])  # noqa: RUF001
def test_an_admin_names_someone_whose_name_will_not_do(site, admin, name):
    assert site.who("s1", name, ["grid-operators"]) is None
    page = f"/identities/{waiting(admin)['id']}"
    assert "<b>" not in admin.get("/users").text + admin.get(page).text
    admin.post(page, {"account": "new", "user": "ann"})
    assert site.who("s1") == ("ann", "operator")


def test_only_an_admin_sees_links_or_removes_an_identity(site, admin, operator):
    site.who("s1", "olga")
    path = f"/identities/{waiting(admin)['id']}"
    answers = [
        operator.get(path),
        operator.post(path, {"account": "existing", "user": "olga"}),
        operator.post(f"{path}/remove"),
        operator.rest("GET", "/identities"),
        operator.rest("POST", "/identities", {"user": "olga", "subject": "s1"}),
        operator.rest("DELETE", path),
    ]
    assert {each.status_code for each in answers} == {403}
    assert admin.post(f"{path}/remove").url == "/users" and admin.get(path).status_code == 404


def test_unlinking_leaves_no_way_in(site, admin):
    browser, token = site.sign_in("s1", "ann").client, token_of("ann")
    assert "Unlink and revoke 1 token" in admin.get("/users/ann").text
    assert admin.rest("DELETE", f"/identities/{Identity.objects.get().id}").status_code == 204
    assert not is_in(browser) and not is_in(token) and site.who("s1") is None


def test_names_and_groups_come_from_the_claims_that_the_site_chose(site):
    site.configure(NAME_CLAIM="email", NAME_DOMAIN="example.org", GROUPS_CLAIM="realm_access.roles")
    roles = {"realm_access": {"roles": ["grid-operators"]}}
    assert site.who("s1", email="ann@Example.org", **roles) == ("ann", "operator")
    assert site.who("s2", email="ann@other.example", **roles) == ("ann@other.example", "operator")
    assert site.who("s3", email="eve@example.org", email_verified=False, **roles) is None
    site.configure(GROUPS_CLAIM="https://example.org/groups", ADMIN_GROUPS='["cn=hpc,dc=example"]')
    assert site.who("s1", **{"https://example.org/groups": "cn=hpc,dc=example"}) == ("ann", "admin")


def test_a_chosen_name_does_not_become_a_unix_account(site, admin):
    def match_by_name():
        return admin.rest("PATCH", "/settings", {"map_by_same_name": True})

    site.who("s1", "ann")
    assert "1 account with no Unix account set (ann)" in match_by_name().json()["detail"]
    admin.rest("PATCH", "/users/ann", {"unix_account": "asmith"})
    assert match_by_name().status_code == 200
    assert site.who("s2", "professor") is None and "Unix account professor" in waiting(admin)["obstacle"]
    site.configure(TRUST_NAMES="true")
    assert site.who("s2") and account_of(User.objects.get(username="professor")) == "professor"
    assert site.who("s3", "asmith") is None and "another user's" in waiting(admin)["obstacle"]


def test_roles_follow_the_groups_at_each_sign_in(site, admin):
    for groups, role in ((["staff", "grid-admins"], "admin"), (["grid-operators"], "operator"), (["staff"], "user")):
        assert site.who("s1", "ann", groups) == site.who("s1") == ("ann", role)
    assert trail("ann") == [
        ("added", "role = admin, unix_account = none"),
        ("changed", "role = operator, from admin; the provider sent 'grid-operators'"),
        ("changed", "role = user, from operator; the provider sent 'staff'"),
    ]
    assert Intent.objects.filter(action=Intent.Action.REREAD_ROLES).count() == 2


def test_roles_are_left_to_admins_where_no_group_has_one(site, admin):
    site.configure(ADMIN_GROUPS="", OPERATOR_GROUPS="", USER_GROUPS="*")
    assert site.who("s1", "ann", None) == ("ann", "user")
    admin.rest("PATCH", "/users/ann", {"role": "operator"})
    assert site.who("s1") == ("ann", "operator")


def test_the_last_admin_who_can_sign_in_is_not_demoted(site):
    site.who("s1", "ann", ["grid-admins"])
    site.who("s2", "ben", ["grid-admins"])
    lapse("ben")
    assert site.who("s1", "ann", ["staff"]) == ("ann", "admin") and trail("ann")[-1][0] == "kept the role of"
    site.who("s2")
    assert site.who("s1") == ("ann", "user")


def test_a_stranger_in_no_group_leaves_nothing_behind(site):
    refused = site.sign_in("s1", "eve", ["alumni", "*"])
    assert refused.status_code == 403 and "alumni" in refused.text
    assert not (User.objects.exists() or Identity.objects.exists() or AuditEvent.objects.filter(kind="user").exists())


def test_a_disabled_user_stays_out(site, admin):
    site.who("s1", "ann")
    admin.rest("PATCH", "/users/ann", {"is_active": False})
    refused = site.sign_in("s1", "another-name", ["grid-admins"])
    assert "The account ann is disabled" in refused.text and not is_in(refused.client)
    assert User.objects.get(identity__subject="s1").role == "user"


def test_someone_taken_out_of_the_groups_loses_their_sessions_and_tokens_on_trying(site, admin):
    browser, token = site.sign_in("s1", "ann", ["grid-admins"]).client, token_of("ann")
    assert site.who("s1", "ann", []) is None and not is_in(browser) and not is_in(token)
    assert [action for action, _ in trail("ann")] == ["added", "suspended", "changed"]
    assert site.who("s1", "ann") == ("ann", "user") and is_in(token) and not is_in(browser)


def test_tokens_lapse_for_someone_who_stops_signing_in(site, admin):
    before = timezone.now()
    browser, token = site.sign_in("s1", "ann").client, token_of("ann")
    assert (User.objects.get(username="ann").access_ends_at - before).days == 30
    assert "do not sign in here for 30 days" in browser.get("/tokens").text
    lapse("ann")
    refused = token.get("/api/v1/me")
    assert refused.status_code == 401 and "Sign in with Campus ID" in refused.json()["detail"]
    assert "lapsed" in admin.get("/users").text
    site.configure(RECHECK_DAYS="0")
    assert site.who("s1") and is_in(token) and User.objects.get(username="ann").access_ends_at is None


def test_use_does_not_prolong_a_session(site):
    before, browser = timezone.now(), site.sign_in("s1", "ann").client
    ends_at = Session.objects.get().expire_date
    browser.get("/jobs?pool=default")  # The session remembers that, and so is saved again.
    assert Session.objects.get().expire_date == ends_at and (ends_at - before) // timedelta(hours=1) == 12


def test_an_admins_password_link_stands_in_for_the_provider_for_one_term(site, admin):
    def log_in():
        page = Client().post("/login", {"username": "ann", "password": PASSWORD})
        rest = Client().post("/api/v1/login", {"name": "ann", "password": PASSWORD}, content_type="application/json")
        return page.status_code, rest.status_code

    site.who("s1", "ann")
    lapse("ann")
    Client().post(admin.rest("POST", "/users/ann/password-link").json()["password_link"], {"password": PASSWORD})
    assert log_in() == (302, 201)
    lapse("ann")
    assert log_in() == (200, 401)
    assert site.who("s1") and log_in() == (200, 401)
