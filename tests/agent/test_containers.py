"""What a runtime is asked for. Real GPUs cannot be tried here, so their options are checked as text."""

import pytest
from msgspec.structs import replace

from gridagent.journal import Container, Setup
from gridagent.runner import containers
from gridagent.runner.identity import own_identity
from gridconsole.formats import images
from tests.agent.scripted_console import assign


@pytest.mark.parametrize(
    ("typed", "for_apptainer", "for_podman"),
    [
        ("python:3.12", "docker://docker.io/library/python:3.12", "docker.io/library/python:3.12"),
        ("docker://pytorch/pytorch", "docker://docker.io/pytorch/pytorch", "docker.io/pytorch/pytorch"),
        (
            "registry.example:5000/a@sha256:0",
            "docker://registry.example:5000/a@sha256:0",
            "registry.example:5000/a@sha256:0",
        ),
    ],
)
def test_a_name_means_the_same_image_under_both(typed, for_apptainer, for_podman):
    assert [images.reference_for(each, typed) for each in images.RUNTIMES] == [for_apptainer, for_podman]


@pytest.mark.parametrize(("runtime", "option"), [("apptainer", "--nv"), ("podman", "--device=nvidia.com/gpu=GPU-1")])
def test_its_gpus_are_passed_in_and_no_variables_value_is_on_the_command_line(tmp_path, runtime, option):
    work = replace(assign(1, "true", ["GPU-1"]).work, image="debian")
    setup = Setup(
        work, "n", [0], str(tmp_path), (0, 0), "boot", container=Container(f"/bin/{runtime}", str(tmp_path), work.gpus)
    )
    given = {"PWD": str(tmp_path), "HOME": str(tmp_path), "KEY": "hunter2", "CUDA_VISIBLE_DEVICES": "GPU-1"}
    argv, environment = containers.wrap(setup, own_identity(), ["python", "--nv"], given)
    assert option in argv[:-3] and argv[-2:] == ["python", "--nv"] and "hunter2" not in " ".join(argv)
    assert environment.items() >= given.items()
