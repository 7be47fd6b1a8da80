import hashlib
import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.rig import PATIENCE_S, until

SERVERS = """
import hashlib, http.server, socketserver, threading

class Digest(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(hashlib.sha256(self.rfile.read()).digest())

pages = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
pages.socket.listen(100)
digests = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Digest)
print(pages.server_address[1], digests.server_address[1])
threading.Thread(target=pages.serve_forever).start()
digests.serve_forever()
"""


@pytest.fixture
def served(console, system_python, workspace):
    """A job's id, and the ports on which it serves files and digests."""
    job = console.admin.submit([system_python, "-c", SERVERS], cwd=str(workspace))
    return job.id, *map(
        int, until(lambda: console.admin.output(job.id).endswith(b"\n") and console.admin.output(job.id)).split()
    )


def forward(console, job, port):
    program = console.spawn([console.bin / "grid", "forward", str(job), str(port)])
    return program, int(until(lambda: re.search(r"127\.0\.0\.1:(\d+) leads to", program.output))[1])


def test_pages_come_whole_over_many_connections_until_the_job_ends(console, served, workspace):
    (workspace / "weights").write_bytes(weights := os.urandom(2_000_000))
    program, local = forward(console, *served[:2])

    def fetch(_):
        return httpx.get(f"http://127.0.0.1:{local}/weights", trust_env=False, timeout=PATIENCE_S).content

    with ThreadPoolExecutor(8) as browser:
        assert set(browser.map(fetch, range(16))) == {weights}
    console.admin.cancel(served[0])
    assert program.process.wait(PATIENCE_S) == 0 and f"Job {served[0]} was cancelled." in program.output


def test_one_direction_can_end_before_the_other(console, served):
    _, local = forward(console, served[0], served[2])
    with socket.create_connection(("127.0.0.1", local), PATIENCE_S) as connection:
        connection.sendall(data := os.urandom(3_000_000))
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read() == hashlib.sha256(data).digest()


def test_a_port_that_is_not_the_tasks_own_is_not_reached(console, served):
    with socket.create_server(("127.0.0.1", 0)) as anothers:
        program, local = forward(console, served[0], port := anothers.getsockname()[1])
        with socket.create_connection(("127.0.0.1", local), PATIENCE_S) as connection:
            assert connection.recv(1) == b""
        own = ", ".join(map(str, sorted(served[1:])))
        until(lambda: f"Nothing in the task listens on port {port}. It listens on {own}." in program.output)
        anothers.setblocking(False)
        with pytest.raises(BlockingIOError):
            anothers.accept()
        done = console.run("grid", "forward", str(served[0]), "80", f"--local-port={port}")
        assert f"Cannot listen on port {port}: Address already in use." in done.stderr
