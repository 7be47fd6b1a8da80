"""The GPUs that this agent offers: simulated ones, or the real ones that no other agent on the machine has."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from gridagent import processes
from gridagent.gpus.discovery import discover, visible
from gridagent.platforms import host
from gridconsole.protocol import MAX_GPUS, Gpu

log = logging.getLogger(__name__)


def simulated(node_name: str, count: int) -> list[Gpu]:
    return [Gpu(_made_up_uuid(node_name, index), "Simulated GPU", 16_384, 8.0, True) for index in range(count)]


def _made_up_uuid(node_name: str, index: int) -> str:
    digits = hashlib.sha256(f"{node_name}/{index}".encode()).hexdigest()
    return f"GPU-{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:32]}"


def installed() -> list[Gpu]:
    return visible(discover(), os.environ.get("CUDA_VISIBLE_DEVICES"))[:MAX_GPUS]


@contextlib.contextmanager
def real(own_scratch: Path) -> Iterator[list[Gpu]]:
    """No other agent can offer them until this ends."""
    gpus = installed()
    busy = processes.gpus_of_other_agents_tasks(own_scratch) if gpus else set()  # They outlive an agent that crashed.
    with contextlib.ExitStack() as locks:
        ours = []
        for gpu in gpus:
            if gpu.uuid not in busy and _lock(gpu, locks):
                ours.append(gpu)
            else:
                log.warning("%s is not offered, because another agent on this machine has it.", gpu.uuid)
        yield ours


def _lock(gpu: Gpu, locks: contextlib.ExitStack) -> bool:
    try:
        host.hold_name(gpu.uuid, locks)
    except OSError:
        return False
    return True
