import subprocess
import sys

import psutil
import pytest

from gridagent.gpus.discovery import Found, discover, visible
from gridconsole.protocol import Gpu
from tests.rig import STALL_S


def uuids(found):
    return [each.gpu.uuid for each in found]


def test_mig_instances_are_devices_and_their_parent_is_not(install_gpus):
    instances = {0: {"uuid": "MIG-x", "name": "A100 MIG 3g.20gb", "mib": 20096}, 4: {"uuid": "MIG-y"}}
    install_gpus({"uuid": "GPU-a"}, {"uuid": "GPU-b", "instances": instances}, {"uuid": "GPU-c", "instances": {}})
    assert [each.gpu for each in discover()] == [
        Gpu("GPU-a", "A100", 40960, 8.6),
        Gpu("MIG-x", "A100 MIG 3g.20gb", 20096, 8.6),
        Gpu("MIG-y", "A100", 40960, 8.6),
    ]


def test_a_fault_in_one_field_or_card_hides_nothing_else(install_gpus, caplog):
    faulty = [{"uuid": f"GPU-{fault}", "fault": fault} for fault in ("handle", "uuid", "fields")]
    install_gpus(*faulty, {"uuid": "GPU-a,b"}, {"uuid": "GPU-well"})
    assert [each.gpu for each in discover()] == [
        Gpu("GPU-fields", "Unknown model", 0, None),
        Gpu("GPU-well", "A100", 40960, 8.6),
    ]
    assert caplog.text.count("is left out") == 3


def test_a_card_that_hangs_is_given_up_on(install_gpus, caplog):
    install_gpus({"uuid": "GPU-a", "fault": "hang"}, {"uuid": "GPU-b"})
    before = psutil.Process().children()
    assert uuids(discover(patience_s=STALL_S)) == ["GPU-b"]
    assert "did not finish" in caplog.text and psutil.Process().children() == before


@pytest.mark.parametrize(("init_result", "said"), [(9, ""), (12, ""), (18, "version mismatch")])
def test_no_driver_is_not_worth_a_word_but_a_broken_one_is(install_gpus, caplog, init_result, said):
    install_gpus({"uuid": "GPU-a"}, init_result=init_result)
    assert discover() == []
    assert said in caplog.text and bool(said) == bool(caplog.text)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (None, ["GPU-a1", "GPU-a2", "MIG-x", "MIG-y"]),
        ("", []),
        ("-1", []),
        ("1, 0,1", ["GPU-a1", "GPU-a2"]),
        ("0,9,1", ["GPU-a1"]),
        ("2", ["MIG-x", "MIG-y"]),
        ("GPU-b", ["MIG-x", "MIG-y"]),
        ("GPU-a2,MIG-y", ["GPU-a2", "MIG-y"]),
        ("GPU-a", []),
    ],
)
def test_the_agents_own_cuda_visible_devices_narrows_them(setting, expected):
    places = [(0, "GPU-a1", "GPU-a1"), (1, "GPU-a2", "GPU-a2"), (2, "GPU-b1", "MIG-x"), (2, "GPU-b1", "MIG-y")]
    found = [Found(index, card, Gpu(uuid, "A100", 1)) for index, card, uuid in places]
    assert [gpu.uuid for gpu in visible(found, setting)] == expected


def test_the_agent_itself_loads_neither_nvml_nor_the_expression_language():
    code = "import sys, gridagent.cli; print({'httpx', 'pynvml', 'regex', 'gridconsole.classad'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
