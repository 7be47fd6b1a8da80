import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.agent.scripted_console import ScriptedConsole


@pytest.fixture
def install_gpus(need, tmp_path, monkeypatch):
    """Builds a driver with these cards, each a dict that may hold MIG `instances` by their index."""
    if sys.platform != "linux":
        pytest.skip("NVML is used only on Linux")

    def row(parent, place, uuid, name="A100", mib=40960, fault="", instances=None):
        return f'{{{parent}, {place}, {int(instances is not None)}, "{uuid}", "{name}", "{fault}", {mib}}},'

    def install(*cards, init_result=0):
        rows = [row(-1, index, **card) for index, card in enumerate(cards)]
        for index, card in enumerate(cards):
            rows += [row(index, place, **instance) for place, instance in card.get("instances", {}).items()]
        header = f"#define INIT_RESULT {init_result}\nstatic Device devices[] = {{{''.join(rows)} {{0}}}};\n"
        (tmp_path / "devices.h").write_text(header)
        source, library = Path(__file__).with_name("nvml_stand_in.c"), tmp_path / "libnvidia-ml.so.1"
        subprocess.run([need("cc"), "-shared", "-fPIC", "-I", tmp_path, "-o", library, source], check=True)

    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


@pytest.fixture
def scripted():
    with tempfile.TemporaryDirectory(prefix="gridagent-test-") as folder, ScriptedConsole(Path(folder)) as console:
        yield console
