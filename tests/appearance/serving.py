"""Lets a browser see the pages of this process's Django, with whatever the test has put in its transaction."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from django.db import connections, transaction
from django.http import HttpResponse
from django.test import Client, override_settings

from tests.storage.conftest import content_of

_PASSED_ON = ("Cookie", "Origin", "X-CSRFToken", "HX-Request", "Accept")


@contextlib.contextmanager
def served(scripts):
    """Yields its URL. Requests take turns on the test's own connection, and leave no trace. `scripts` are by path."""
    database = connections["default"]
    turns = ThreadPoolExecutor(1, initializer=connections.__setitem__, initargs=("default", database))
    client = Client(raise_request_exception=False, HTTP_HOST="127.0.0.1")
    with override_settings(SERVESTATIC_USE_FINDERS=True):
        client.handler.load_middleware()

    def answer(method, path, body, headers):
        if path in scripts:
            response = HttpResponse(scripts[path], "text/javascript", headers={"Cache-Control": "max-age=3600"})
            return response, response.content
        client.cookies.clear()
        passed_on = {name: headers[name] for name in _PASSED_ON if name in headers}
        with transaction.atomic():
            response = client.generic(method, path, body, headers["Content-Type"] or "", headers=passed_on)
            content = content_of(response)
            transaction.set_rollback(True)
        return response, content

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            response, content = turns.submit(answer, self.command, self.path, body, self.headers).result()
            with contextlib.suppress(ConnectionError):  # The browser has gone on to the next page.
                self.send_response(response.status_code)
                for name, value in response.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    database.inc_thread_sharing()
    with turns, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
    database.dec_thread_sharing()
