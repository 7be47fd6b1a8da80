"""Stored files in S3-compatible storage, with moto's server for that."""

import os

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.rig import PATIENCE_S, Console


@pytest.fixture
def bucket():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    s3 = boto3.resource("s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="id", aws_secret_access_key="key")
    settings = {"BUCKET": "site/grid", "ENDPOINT": endpoint, "REGION": "us-east-1", "KEY_ID": "id", "SECRET": "hush"}
    env = {f"GRIDCONSOLE_S3_{name}": value for name, value in settings.items()}
    yield s3.create_bucket(Bucket="site"), env | {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1"}
    server.stop()


def test_inputs_output_and_results_go_through_it_and_a_backup_brings_them_to_a_folder(bucket, workspace):
    objects, env = bucket
    (workspace / "in").write_bytes(data := os.urandom(9 * 1024**2))
    with Console(env=env) as console:
        script = "seq 50000; cp in out"
        job = console.admin.submit(script=script, inputs=console.admin.stage(workspace / "in"), outputs=["out"])
        assert console.admin.wait(job.id, PATIENCE_S).state == "completed"
        printed = console.admin.output(job.id)
        assert printed.split() == [b"%d" % each for each in range(1, 50001)]
        assert console.run("grid", "fetch", str(job.id)).returncode == 0
        assert (console.folder / "out").read_bytes() == data
        assert {tuple(each.key.split("/")[:2]) for each in objects.objects.all()} == {
            ("grid", "blobs"),
            ("grid", "output"),
        }
        assert not (console.data / "files").exists()
        assert console.run("gridconsole", "backup", workspace / "backup").returncode == 0
        wrong = console.run("gridconsole", "doctor", env={"GRIDCONSOLE_S3_BUCKET": "absent"})
        assert "Nothing can be stored" in wrong.stdout and "NoSuchBucket" in wrong.stdout
        kept = (workspace / "backup").stat()
        for name, cause in (("absent", "NoSuchBucket"), ("site/other", "none of this database's stored files")):
            wrong = console.run("gridconsole", "backup", workspace / "backup", env={"GRIDCONSOLE_S3_BUCKET": name})
            assert wrong.returncode == 1 and cause in wrong.stderr and "Traceback" not in wrong.stderr
        assert (workspace / "backup").stat().st_ino == kept.st_ino
        options = ["backup", "--even-without-files", workspace / "bare"]
        bare = console.run("gridconsole", *options, env={"GRIDCONSOLE_S3_BUCKET": "site/other"})
        assert bare.returncode == 0 and "Warning" in bare.stderr
    restored = Console("--no-agent")
    assert restored.run("gridconsole", "restore", workspace / "backup").returncode == 0
    with restored:
        assert restored.admin.output(job.id) == printed
