"""What is checked of a provider's answers, and what people see when something fails."""

import html
import subprocess
import sys
import time
from urllib.parse import parse_qs, urlsplit

import certifi
import pytest
from django.test import Client
from joserfc.jwk import OctKey, RSAKey
from werkzeug import Response

from gridconsole.accounts import links, services
from gridconsole.accounts.models import Identity, User
from gridconsole.accounts.sign_on import config
from tests.identity_provider import SPARE_KEY, IdentityProvider

PASSWORD = "a long enough phrase"


def assert_refused(response, status, words):
    page = html.unescape(response.text)
    assert (response.status_code, words in page, "Use a password instead" in page) == (status, True, True), page
    assert response.client.get("/api/v1/me").status_code == 401 and not Identity.objects.exists()


def test_each_attempt_has_its_own_state_nonce_and_challenge(site, client):
    first, second = (parse_qs(urlsplit(client.get("/sign-in/provider").url).query) for _ in range(2))
    assert all(first[name] != second[name] for name in ("state", "nonce", "code_challenge"))
    assert site.variables["GRIDCONSOLE_OIDC_CLIENT_SECRET"] not in str(first)


def test_a_token_signed_with_a_newly_listed_key_is_accepted(site):
    assert site.who("s1", "ann")
    site.provider.alter_id_token()
    assert site.who("s1") == ("ann", "user")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"iss": "https://other.example"}, "iss"),
        ({"aud": "another-client"}, "aud"),
        ({"azp": "another-client"}, "azp"),
        ({"nonce": "another"}, "nonce"),
        ({"nonce": None}, "nonce"),
        ({"exp": int(time.time()) - 3600}, "expired"),
        ({"sub": None}, "sub"),
        ({"sub": "a\0b"}, "no usable subject"),
        ({"key": RSAKey.generate_key()}, "bad_signature"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_token_that_is_wrong_in_one_way_is_refused(site, changes, cause):
    site.provider.alter_id_token(**changes)
    response = site.sign_in("s1", "ann")
    assert_refused(response, 502, "Signing in with Campus ID failed.")
    assert cause in str(response.context["failure"])


@pytest.mark.filterwarnings("ignore::joserfc.errors.SecurityWarning")
@pytest.mark.parametrize("algorithm", ["none", "HS256"])
def test_a_token_not_signed_by_the_provider_is_refused_even_if_it_offers_the_algorithm(site, algorithm):
    offered = {"id_token_signing_alg_values_supported": ["RS256", algorithm]}
    site.provider.alter["discovery"] = lambda answer: answer | offered
    site.provider.alter_id_token(OctKey.import_key(SPARE_KEY.as_dict(private=False)["n"]), algorithm)
    assert_refused(site.sign_in("s1", "ann"), 502, "could not be verified")


def test_claims_that_come_without_an_id_token_are_not_believed(site):
    unsigned = {"sub": "s1", "preferred_username": "ann", "groups": ["grid-admins"]}
    site.provider.alter["token"] = lambda _: {"access_token": "x", "token_type": "Bearer", "userinfo": unsigned}
    assert_refused(site.sign_in("s1", "ann"), 502, "no ID token")


def test_what_the_token_lacks_is_asked_for_but_must_be_about_the_same_person(site):
    site.provider.alter_id_token(groups=None, preferred_username=None)
    site.provider.alter["userinfo"] = lambda answer: answer | {"sub": "s2"}
    assert_refused(site.sign_in("s1", "ann", ["grid-operators"]), 502, "could not be verified")
    del site.provider.alter["userinfo"]
    assert site.who("s1") == ("ann", "operator")


def test_groups_that_were_too_many_to_send_are_not_taken_for_none(site):
    assert_refused(site.sign_in("s1", "ann", None, _claim_names={"groups": "src1"}), 502, "too many")


def test_the_way_back_works_once_and_only_in_the_browser_that_began(site, client):
    site.provider.knows("s1", "ann")
    way_back, other = site.way_back(client, "s1"), Client()
    other.get("/sign-in/provider")
    for path in (way_back, "/sign-in/provider/callback", "/sign-in/provider/callback?error=Call+555-0100"):
        response = other.get(path)
        assert_refused(response, 400, "begun in another browser")
        assert "555-0100" not in response.text
    assert [client.get(way_back).status_code for _ in range(2)] == [302, 400]


def test_a_code_from_another_attempt_is_useless(site, client):
    site.provider.knows("s1", "ann")
    theirs, mine = (parse_qs(urlsplit(site.way_back(each, "s1")).query) for each in (Client(), client))
    response = client.get("/sign-in/provider/callback", {"code": theirs["code"], "state": mine["state"]})
    assert_refused(response, 502, "invalid_grant")


def test_signing_in_replaces_the_session_key(site, client, settings):
    site.provider.knows("s1", "ann")
    way_back = site.way_back(client, "s1")
    before = client.cookies[settings.SESSION_COOKIE_NAME].value
    assert client.get(way_back).cookies[settings.SESSION_COOKIE_NAME].value != before


def test_next_is_followed_only_within_the_site(site, client):
    site.provider.knows("s1", "ann")
    assert "/sign-in/provider?next=%2Fjobs%3Fscope%3Dall" in client.get("/login?next=/jobs%3Fscope%3Dall").text
    assert client.get(site.way_back(client, "s1", next="/jobs?scope=all")).url == "/jobs?scope=all"
    for away in ("https://x.example/", "//x.example", "/\\x.example", "///x.example", "/\t/x.example", "javascript:1"):
        assert client.get(site.way_back(client, "s1", next=away)).url == "/"


def test_cancelling_at_the_provider(site, client):
    state = parse_qs(urlsplit(client.get("/sign-in/provider").url).query)["state"]
    response = client.get("/sign-in/provider/callback", {"error": "access_denied", "state": state})
    assert_refused(response, 403, "was cancelled")


@pytest.mark.parametrize("view", ["discovery", "token", "keys", "userinfo"])
@pytest.mark.parametrize(
    "answer", [Response("Down", 503), Response("<html>"), [], {}], ids=["503", "page", "list", "empty"]
)
def test_nonsense_at_any_step_is_explained(site, client, view, answer):
    site.provider.knows("s1", "ann", None)  # Without groups, so that userinfo is asked.
    way_back = site.way_back(client, "s1")
    site.provider.alter[view] = lambda _: answer
    assert_refused(client.get(way_back), 502, "Signing in with Campus ID failed.")


def test_mistakes_in_the_settings_are_named(site, client, caplog):
    site.configure(CLIENT_SECRET="not the secret")
    assert_refused(site.sign_in("s1", "ann"), 502, "Check GRIDCONSOLE_OIDC_CLIENT_ID and the secret")
    assert "invalid_client" in caplog.text
    site.configure(ISSUER=f"{site.provider.issuer}/")
    assert_refused(
        client.get("/sign-in/provider"), 502, f"exactly what it calls itself. The issuer '{site.provider.issuer}'"
    )


def test_nothing_is_sent_to_an_endpoint_without_tls(site, client):
    site.provider.alter["discovery"] = lambda answer: answer | {"authorization_endpoint": "http://login.example/"}
    assert_refused(client.get("/sign-in/provider"), 502, "no https:// address as its authorization_endpoint")


def test_a_provider_that_takes_the_secret_only_in_the_form(site):
    offered = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    site.provider.alter["discovery"] = lambda answer: answer | offered
    assert site.who("s1", "ann") and "client_secret" in site.provider.token_requests[0]


def test_a_client_may_have_no_secret(site):
    site.use(site.provider, "public")
    site.configure(CLIENT_SECRET="")
    assert site.who("s1", "ann") == ("ann", "user")


def test_a_private_authority_must_be_named(site, client, tmp_path, need, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", certifi.where())
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    subject = ["-subj", "/CN=provider", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = [need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, *subject]
    subprocess.run(make, check=True, capture_output=True)
    with IdentityProvider(tls=(cert, key)) as provider:
        site.use(provider)
        assert_refused(client.get("/sign-in/provider"), 502, "GRIDCONSOLE_OIDC_CA_FILE")
        site.configure(CA_FILE=cert)
        assert site.who("s1", "ann") == ("ann", "user")


def test_passwords_and_links_work_while_the_provider_is_down(site, client, alice, admin):
    services.set_password(alice.user, PASSWORD)
    with IdentityProvider() as provider:
        site.use(provider)
        way_back = site.way_back(client, "s1")
    assert_refused(client.get(way_back), 502, "It does not answer.")
    assert_refused(client.get("/sign-in/provider"), 502, "It does not answer.")
    assert client.post("/login", {"username": "alice", "password": PASSWORD}).url == "/"
    assert (
        Client().get(links.SIGN_IN.url_for(User.objects.get(username="ada")), follow=True).context["user"] == admin.user
    )


def test_without_an_issuer_there_is_no_trace_of_it(client, admin):
    assert "Sign in with" not in client.get("/login").text
    assert {client.get(path).status_code for path in ("/sign-in/provider", "/sign-in/provider/callback")} == {404}
    assert admin.rest("POST", "/identities", {"user": "ada", "subject": "s1"}).status_code == 409
    code = "import sys, gridconsole.asgi, gridconsole.urls; print({'authlib', 'joserfc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ISSUER", "http://login.example.org"),
        ("ISSUER", "login.example.org"),
        ("ISSUER", "https://[login"),
        ("ISSUER", "https://grid:hunter2@login.example.org"),
        ("ISSUER", "https://login.example.org/.well-known/openid-configuration"),
        ("CLIENT_ID", " "),
        ("USER_GROUPS", ""),
        ("USER_GROUPS", "[staff"),
        ("ADMIN_GROUPS", "*"),
        ("ADMIN_GROUP", "grid-admins"),
        ("TRUST_NAMES", "maybe"),
        ("RECHECK_DAYS", "-1"),
        ("CA_FILE", "/no/such/file"),
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(name, value):
    given = {"ISSUER": "https://login.example.org", "CLIENT_ID": "grid", "USER_GROUPS": "*", name: value}
    with pytest.raises(ValueError, match=f"^GRIDCONSOLE_OIDC_{name} ") as raised:
        config.read({config.PREFIX + key: each for key, each in given.items()})
    assert "hunter2" not in str(raised.value)
