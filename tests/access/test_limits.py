"""Each main limit of docs/limits.md refuses without a real console's web process growing by much."""

import gzip
import io
import json
import sys
import zipfile

import psutil
import pytest

from gridconsole.api import api
from tests.storage.conftest import sha

MIB = 1024**2
HEADROOM = 400 * MIB  # A workflow's body alone may be 128 MiB, which is briefly held twice.
JOB = {"command": ["true"]}
LAUGHS = "a0 = ha\n" + "".join(f"a{n + 1} = {f'$(a{n})' * 10}\n" for n in range(12))
DOUBLINGS = {"a0": '"xxxxxxxx"'} | {f"a{n + 1}": f"strcat(a{n}, a{n})" for n in range(40)}


def gzipped(piece, times):
    return gzip.compress(b'{"steps": [' + piece * times + b"0]}", 1)


def job_file(text):
    return "/job-files/read", {"text": text}


# The address, a body or what makes one, and part of the answer.
TOO_MUCH = {
    "body": ("/jobs", lambda: bytes(4 * MIB + 1), "at most 4 MiB"),
    "body of no stated length": ("/jobs", lambda: iter([bytes(4 * MIB), b"x"]), "at most 4 MiB"),
    "nested JSON": ("/jobs", b"[" * MIB, "nested too deeply"),
    "unpacked body": ("/workflows", lambda: gzipped(b" ", 129 * MIB), "128 MiB when unpacked"),
    "values in an unpacked body": ("/workflows", lambda: gzipped(b"[],", 40 * MIB), "10,000,000"),
    "tasks": ("/jobs", JOB | {"indices": "0-2000000000"}, "10,000,000"),
    "runs of indices": ("/jobs", JOB | {"indices": "0-9000000:2"}, "50,000"),
    "a list of wrong items": ("/jobs", lambda: JOB | {"inputs": [0] * MIB}, "inputs"),
    "unknown fields": ("/jobs", lambda: JOB | dict.fromkeys(map(str, range(250_000)), 0), "not a known field"),
    "nested expression": ("/expressions/evaluate", {"expr": "(" * 4000 + "1" + ")" * 4000}, "100"),
    "growing string": ("/expressions/evaluate", {"expr": "a40", "my": DOUBLINGS}, '"error"'),
    "host range": ("/node-actions/drain", {"nodes": "n[1-99999]x[1-99999]"}, "20,000"),
    "queued tasks": (*job_file("executable = /bin/true\nqueue 2000000000"), "10,000,000"),
    "growing macros": (*job_file(f"{LAUGHS}executable = $(a12)\nqueue"), "256"),
    "Slurm's host list": (*job_file("#!/bin/sh\n#SBATCH -w n[1-999999999]\ntrue"), "5,000"),
    "dotted key in a workflow file": (*job_file("[steps.a]\n" + "a." * 100_000 + "a = 1"), "20 dotted parts"),
    "dotted key in a policy": ("/pools/default/policy/import", {"file": "a." * 100_000 + "a = 1"}, "20 dotted parts"),
    "nested policy": ("/pools/default/policy/import", {"file": "a = " + "[" * 100_000}, "nested too deeply"),
    "digits in a policy": ("/pools/default/policy/import", {"file": "a = " + "9" * 100_000}, "too many digits"),
}


@pytest.fixture
def capped(console):
    if sys.platform != "linux":
        pytest.skip("only Linux can cap another process's memory")
    web = console.child(r"\bweb\b")
    before = web.rlimit(psutil.RLIMIT_DATA)
    web.rlimit(psutil.RLIMIT_DATA, (web.memory_info().data + HEADROOM, before[1]))
    with console.http() as http:
        yield http
    web.rlimit(psutil.RLIMIT_DATA, before)


@pytest.mark.parametrize(("path", "body", "words"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_too_much_is_refused_under_a_memory_cap(capped, path, body, words):
    body = body() if callable(body) else body
    headers = {"Content-Encoding": "gzip"} if path == "/workflows" else {}
    answer = capped.post(
        f"/api/v1{path}", content=json.dumps(body) if isinstance(body, dict) else body, headers=headers
    )
    assert answer.status_code < 500 and words in answer.text, answer.text[:300]


def test_an_archive_that_would_unpack_past_the_quota_is_refused_under_a_memory_cap(capped, console, unique):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, archive.open("a", "w") as file:
        file.writelines(bytes(MIB) for _ in range(500))
    data = packed.getvalue()
    console.admin.set_quota("admin", 100)
    try:
        capped.put(f"/api/v1/uploads/{sha(data)}?size={len(data)}&offset=0", content=data).raise_for_status()
        answer = capped.post(f"/api/v1/packages/{unique('huge')}/versions", json={"digest": sha(data)})
    finally:
        console.admin.set_quota("admin", None)
        console.admin.delete_upload(sha(data))
    assert answer.is_client_error and "or 100 MiB" in answer.text, answer.text


def test_the_openapi_document_which_anyone_may_ask_for_is_written_once():
    assert api.get_openapi_schema(path_params={}) is api.get_openapi_schema()
