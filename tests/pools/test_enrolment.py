import pytest
from django.test import Client

from gridconsole.pools.models import JoinToken, Node

FIRST, SECOND = "a" * 40, "b" * 40


def join(name, token, credential=FIRST, version="1"):
    headers = {"Authorization": f"Bearer {credential}", "Grid-Protocol": version}
    return Client().post("/agent/join", {"name": name, "token": token}, "application/json", headers=headers).status_code


def owns_the_name(credential):
    return join("n1", "", credential) == 200


@pytest.fixture
def token(operator):
    return operator.rest("POST", "/pools/default/join-tokens").json()["token"]


def test_one_token_admits_many_nodes_until_it_expires(token):
    assert [join("n1", token), join("n1", token), join("n2", token, SECOND)] == [200, 200, 200]
    JoinToken.objects.update(expires_at="2000-01-01T00:00Z")
    assert join("n3", token, "c" * 40) == 403 and Node.objects.count() == 2


@pytest.mark.parametrize(("name", "version", "status"), [("../x", "1", 422), ("", "1", 422), ("n1", "99", 426)])
def test_a_bad_name_or_protocol_is_refused(token, name, version, status):
    assert join(name, token, version=version) == status


@pytest.mark.parametrize("answer", ["approve", "deny"])
def test_taking_a_name_waits_for_an_operator(token, operator, alice, answer):
    join("n1", token)
    assert join("n1", token, SECOND) == 202 and owns_the_name(FIRST)
    [asked] = operator.rest("GET", "/join-requests").json()["items"]
    assert alice.rest("POST", f"/join-requests/{asked['id']}/approve").status_code == 403
    operator.rest("POST", f"/join-requests/{asked['id']}/{answer}")
    assert (owns_the_name(FIRST), owns_the_name(SECOND)) == (answer == "deny", answer == "approve")


def test_a_token_for_a_name_takes_it_over_once(token, operator):
    join("n1", token)
    named = operator.rest("POST", "/pools/default/join-tokens", {"node_name": "n1"}).json()["token"]
    assert [join("n2", named, SECOND), join("n1", named, SECOND), join("n1", named, "c" * 40)] == [403, 200, 403]


def test_a_revoked_node_cannot_store_output(token, operator):
    join("n1", token)

    def store():
        return Client().post(
            "/agent/output/1/stdout/0", b"x", "text/plain", headers={"Authorization": f"Bearer {FIRST}"}
        )

    assert store().status_code == 410
    operator.rest("POST", "/nodes/n1/revoke")
    assert store().status_code == 401


def test_the_join_page_says_what_to_change_only_on_loopback(operator, settings):
    assert "--host 0.0.0.0" in operator.get("/join").text
    settings.PUBLIC_URL = "https://grid.example.org"
    page = operator.post("/join", {"pool": "default"}).text
    assert "--host 0.0.0.0" not in page and "https://grid.example.org/install/agent | GRID_JOIN_TOKEN=join_" in page


def test_only_an_unused_pool_can_be_removed(admin):
    for name in ("used", "unused"):
        admin.rest("POST", "/pools", {"name": name})
    admin.submit(pool="used")
    assert [admin.rest("DELETE", f"/pools/{name}").status_code for name in ("used", "unused")] == [409, 204]
