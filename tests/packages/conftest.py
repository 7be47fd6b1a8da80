import io
import tarfile

import pytest

from gridconsole.accounts.models import Project
from gridconsole.storage.models import Blob
from gridconsole.storage.reading import open_blob
from tests.storage.conftest import client, connect, join, node, sha, tar_of  # noqa: F401


def upload(person, data):
    assert person.rest("PUT", f"/uploads/{sha(data)}?size={len(data)}&offset=0", data).status_code == 200
    return sha(data)


def publish(person, name="solver", files=None, **fields):
    data = files if isinstance(files, bytes) else tar_of(files or {"run": b"one"})
    return person.rest("POST", f"/packages/{name}/versions", {"digest": upload(person, data), **fields})


def files_in(digest):
    with open_blob(Blob.objects.get(digest=digest)) as file, tarfile.open(fileobj=io.BytesIO(file.read())) as tar:
        return {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}


def versions_of(person, job_id):
    packages = person.rest("GET", f"/jobs/{job_id}").json()["staging"]["packages"]
    return [f"{each['name']}@{each['version']}" for each in packages]


@pytest.fixture
def physics(alice, bob):
    project = Project.objects.create(name="physics")
    project.members.add(alice.user, bob.user)
    return project
