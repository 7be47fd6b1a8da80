import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.rig import until


def session_of(console, client):
    with console.http() as http:
        link = console.admin.password_link(client.me().name)
        http.get(link)
        form = {"password": "a long enough phrase", "csrfmiddlewaretoken": next(iter(http.cookies.values()))}
        http.post(link, data=form)
        return "; ".join(f"{name}={value}" for name, value in http.cookies.items())


def dial(console, path, origin=None, **headers):
    return connect(console.url.replace("http", "ws") + path, origin=origin, additional_headers=headers, proxy=None)


def test_a_page_socket_needs_a_session_and_our_own_origin(console, new_user):
    cookie = session_of(console, new_user())
    for origin, headers in ((console.url, {}), ("http://127.0.0.1:1", {"Cookie": cookie}), (None, {"Cookie": cookie})):
        with pytest.raises(InvalidStatus, match="403"), dial(console, "/live", origin, **headers):
            pass
    with dial(console, "/live", console.url, Cookie=cookie) as socket:
        console.admin.submit(["true"], name="private")
        assert socket.recv(timeout=60) == "changed"


def test_an_agent_socket_needs_a_nodes_credential_and_sound_messages(console, own_pool, unique):
    name, headers = unique("node"), {"Grid-Protocol": "1", "Authorization": f"Bearer {unique('x' * 40)}"}
    as_user = {**headers, "Authorization": f"Bearer {console.admin.login.token}"}
    with pytest.raises(InvalidStatus, match="401"), dial(console, "/agent/socket", **as_user):
        pass
    with console.http() as http:
        http.post(
            "/agent/join",
            json={"name": name, "token": console.admin.create_join_token(own_pool).token},
            headers=headers,
        )
    with dial(console, "/agent/socket", **headers) as socket, pytest.raises(ConnectionClosed, match="not a message"):
        socket.send(b"\xc1 nonsense")
        until(lambda: not socket.recv(timeout=60))
