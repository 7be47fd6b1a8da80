"""The programs with which this node can run a job's container image."""

import os
import shutil
import sys
from pathlib import Path

from gridagent.config import Fatal
from gridagent.journal import Container
from gridagent.platforms import host
from gridconsole.formats import images
from gridconsole.protocol import Gpu, Work


class Runtimes:
    def __init__(self, wanted: str, store: Path, gpus: list[Gpu]) -> None:
        self._store = store
        self._real_gpus = {gpu.uuid for gpu in gpus if not gpu.simulated}
        path = os.pathsep.join([os.environ.get("PATH", ""), host.DEFAULT_PATH])
        names = [name for name in images.RUNTIMES if wanted in ("auto", name) and sys.platform != "win32"]
        self._programs = {name: os.path.abspath(found) for name in names if (found := shutil.which(name, path=path))}
        if wanted in images.RUNTIMES and sys.platform == "win32":
            raise Fatal("--containers: Windows nodes do not run images.")
        if wanted in images.RUNTIMES and not self._programs:
            raise Fatal(f"--containers: {wanted} is not on the agent's PATH.")

    @property
    def names(self) -> str:
        return ",".join(self._programs)

    def _program_for(self, image: str) -> str | None:
        return next(filter(None, map(self._programs.get, images.runtimes_for(image))), None)

    def can_run(self, work: Work) -> bool:
        return not work.image or self._program_for(work.image) is not None

    def container_for(self, work: Work) -> Container | None:
        if not (work.image and (program := self._program_for(work.image))):
            return None
        host.make_common_folder(self._store)
        return Container(program, str(self._store), [uuid for uuid in work.gpus if uuid in self._real_gpus])
