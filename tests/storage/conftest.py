import hashlib
import io
import tarfile

import httpx
import pytest
from asgiref.sync import async_to_sync
from click.testing import CliRunner
from django.test import Client as DjangoClient

from gridconsole.client import Client, transfers
from gridconsole.client.cli import main
from gridconsole.client.commands import files, storage
from gridconsole.jobs.models import Attempt
from gridconsole.pools import enrolment
from gridconsole.pools.models import Node


class Wire(httpx.BaseTransport):
    """Carries a real client's requests to Django in this process, counts their bytes, and can break."""

    def __init__(self):
        self.sent = self.received = 0
        self.tamper = lambda request, response: response
        self.bytes_per_answer = None  # Each answer with more breaks off after so many.

    def handle_request(self, request):
        body = request.read()
        headers = {name: request.headers[name] for name in ("Authorization", "Range") if name in request.headers}
        content_type = request.headers.get("Content-Type", "")
        answer = DjangoClient().generic(
            request.method, request.url.raw_path.decode(), body, content_type, headers=headers
        )
        content = content_of(answer)
        self.sent += len(body)
        if self.bytes_per_answer is not None and len(content) > self.bytes_per_answer:
            content = self._broken_off(content[: self.bytes_per_answer])
        else:
            self.received += len(content)
        return self.tamper(request, httpx.Response(answer.status_code, headers=dict(answer.headers), content=content))

    def _broken_off(self, start):
        self.received += len(start)
        yield start
        raise httpx.ReadError("cut")


def content_of(response):
    async def gathered():
        return b"".join([piece async for piece in response.streaming_content])

    return async_to_sync(gathered)() if response.streaming else response.content


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sha(data):
    return hashlib.sha256(data).hexdigest()


def files_in(archive):
    """Of a tar. A link gives its target."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {each.name: each.linkname.encode() or tar.extractfile(each).read() for each in tar if not each.isdir()}


def tar_of(members):
    """A value is a file's bytes, or the attributes of some other member."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            for attribute, value in ({"size": len(content)} if isinstance(content, bytes) else content).items():
                setattr(member, attribute, value)
            tar.addfile(member, io.BytesIO(content) if isinstance(content, bytes) else None)
    return archive.getvalue()


@pytest.fixture
def connect(monkeypatch):
    monkeypatch.setattr(transfers, "RETRY_PAUSES_S", (0, 0))

    def connect(person):
        client = Client("http://127.0.0.1", person.token)
        client._clients[client.login.url]._transport = client.wire = Wire()
        return client

    return connect


@pytest.fixture
def client(connect, alice):
    return connect(alice)


@pytest.fixture
def grid(connect, alice, monkeypatch, tmp_path):
    """Runs `grid fetch` or `grid storage` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def grid(*words, by=alice):
        monkeypatch.setattr(files if words[0] == "fetch" else storage, "Client", lambda: connect(by))
        return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)

    return grid


class Sender:
    """A scripted agent's requests over HTTP."""

    def __init__(self, bench, name, cpus):
        self.agent = bench.node(name, cpus=cpus)
        self.node = Node.objects.get(name=name)
        self.http = DjangoClient(headers={"Authorization": f"Bearer credential-{name}"})

    def attempt(self, job_id, index=0):
        return Attempt.objects.filter(job=job_id, task_index=index).latest("number").id

    def send(self, job_id, members, index=0, kind="outputs"):
        data = members if isinstance(members, bytes) else tar_of(members)
        path = f"/agent/bundles/{self.attempt(job_id, index)}/{kind}/{sha(data)}"
        for offset in range(0, len(data), 3_000_000):
            response = self.http.put(f"{path}?size={len(data)}&offset={offset}", data[offset : offset + 3_000_000])
        return response


@pytest.fixture
def join(bench, monkeypatch):
    # The bench's nodes have these digests in their rows.
    monkeypatch.setattr(enrolment, "digest_of", lambda secret: secret.replace("credential-", "digest of "))
    return lambda name, cpus=4: Sender(bench, name, cpus)


@pytest.fixture
def node(join):
    return join("n1")


@pytest.fixture
def started(alice, bench, node):
    def started(**fields):
        job_id = alice.submit(**fields)
        bench.settle()
        return job_id

    return started
