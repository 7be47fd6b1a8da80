"""A real OpenID Connect provider on loopback, behind a front that can alter its answers, speak TLS or go away."""

import atexit
import functools
import json
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
from joserfc import jws, jwt
from joserfc.jwk import RSAKey
from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

# The provider keeps its own key to itself, so a token with altered claims is signed with this, which it then lists.
SPARE_KEY = RSAKey.generate_key(parameters={"kid": "spare"})
_STEPS = {"openid-configuration": "discovery", "jwks.json": "keys", "token": "token", "userinfo": "userinfo"}


@functools.cache
def _campus():
    """The URL of the one that all tests share."""
    folder = tempfile.mkdtemp(prefix="gridconsole-test-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    command = [sys.executable, "-P", Path(__file__).parent / "peers/campus.py", folder]
    with open(f"{folder}/log", "w") as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
    atexit.register(process.stdin.close)
    port = process.stdout.readline()
    assert port, Path(folder, "log").read_text()
    return f"http://127.0.0.1:{int(port)}"


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class IdentityProvider:
    def __init__(self, tls=None):
        # By step, a function from the provider's JSON to what is sent instead: other JSON, or a `Response`.
        self.alter = {}
        self.secrets_seen, self.token_requests = set(), []
        self.client_id, self.client_secret = secrets.token_hex(8), f"${secrets.token_urlsafe()}+/:%"
        self._transport = httpx.HTTPTransport(verify=False)  # Unlike a client, it keeps nobody's cookies.
        front = Request.application(lambda request: self._relay(request))
        self._server = make_server("127.0.0.1", 0, front, threaded=True, request_handler=_Quiet, ssl_context=tls)
        self.issuer = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.port}/campus"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def variables(self):
        """What points a console here."""
        return {
            "GRIDCONSOLE_OIDC_ISSUER": self.issuer,
            "GRIDCONSOLE_OIDC_CLIENT_ID": self.client_id,
            "GRIDCONSOLE_OIDC_CLIENT_SECRET": self.client_secret,
            "GRIDCONSOLE_OIDC_LABEL": "Campus ID",
            "GRIDCONSOLE_OIDC_ADMIN_GROUPS": "grid-admins",
            "GRIDCONSOLE_OIDC_OPERATOR_GROUPS": "grid-operators",
            "GRIDCONSOLE_OIDC_USER_GROUPS": "staff,students",
        }

    def register(self, console_url, kind="confidential"):
        client = {"redirect_uris": f"{console_url}/sign-in/provider/callback", "client_type": kind}
        self._put(f"/clients/{self.client_id}", client | {"client_secret": self.client_secret})

    def knows(self, subject, name=None, groups=("staff",), **claims):
        claims = {"preferred_username": name, "groups": groups, **claims}
        self._put(f"/people/{subject}", {key: value for key, value in claims.items() if value is not None})

    def answer(self, authorization_url, subject):
        """Where a browser that was sent to that URL is sent back to, once this person has signed in."""
        with httpx.Client(trust_env=False, verify=False, timeout=60) as browser:
            form = browser.get(authorization_url).next_request.url
            return browser.send(browser.post(form, data={"sub": subject}).next_request).headers["Location"]

    def alter_id_token(self, key=SPARE_KEY, algorithm="RS256", **changes):
        """A change to None takes the claim out."""

        def alter(answer):
            claims = json.loads(jws.extract_compact(answer["id_token"].encode()).payload) | changes
            claims = {name: value for name, value in claims.items() if value is not None}
            signed = jwt.encode({"alg": algorithm, "kid": "spare"}, claims, key, algorithms=[algorithm])
            return answer | {"id_token": signed}

        self.alter["token"] = alter
        self.alter["keys"] = lambda answer: {"keys": [*answer["keys"], SPARE_KEY.as_dict(private=False)]}

    def _put(self, path, body):
        assert self._ask("PUT", path, json=body).status_code == 200

    def _ask(self, method, path, **options):
        answer = self._transport.handle_request(httpx.Request(method, _campus() + path, **options))
        answer.read()
        return answer

    def _relay(self, request):
        headers = {**request.headers, "X-Forwarded-Proto": request.scheme}
        answer = self._ask(request.method, request.full_path, headers=headers, content=request.get_data())
        step = _STEPS.get(request.path.rstrip("/").rpartition("/")[2])
        self.secrets_seen.update(parse_qs(urlsplit(answer.headers.get("Location", "")).query).get("code", ()))
        if step == "token":
            self.token_requests.append(request.form.to_dict())
            issued = [value for name, value in answer.json().items() if name.endswith("_token")]
            self.secrets_seen.update([request.form["code_verifier"], *issued])
        if step in self.alter:
            altered = self.alter[step](answer.json())
            return altered if isinstance(altered, Response) else Response(json.dumps(altered))
        passed_on = [each for each in answer.headers.multi_items() if each[0] != "transfer-encoding"]
        return Response(answer.content, answer.status_code, passed_on)
