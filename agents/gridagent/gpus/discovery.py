"""Finding the machine's GPUs. NVML runs in another process, since it may hang and would stay in the agent's memory."""

import contextlib
import logging
import subprocess
import sys
import tempfile

import msgspec

from gridconsole.protocol import Gpu

_PATIENCE_S = 30.0  # Without persistence mode, the driver takes a few seconds to wake each card.
log = logging.getLogger(__name__)


class Found(msgspec.Struct, frozen=True):
    card_index: int
    card_uuid: str
    gpu: Gpu


def discover(patience_s: float = _PATIENCE_S) -> list[Found]:
    # Files, not pipes, and no waiting after the kill: a process that is stuck in the driver may never end.
    with tempfile.TemporaryFile("a+b") as output, tempfile.TemporaryFile("a+b") as errors:
        command = [sys.executable, "-P", "-m", "gridagent.gpus.nvml"]
        probe = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        try:
            if probe.wait(patience_s) < 0:
                log.warning("NVML crashed, so some GPUs may be missing.")
        except subprocess.TimeoutExpired:
            log.warning("NVML did not finish within %.0f s, so some GPUs may be missing.", patience_s)
            probe.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                probe.wait(1)
        errors.seek(0)
        for line in errors:
            log.warning("NVML: %s", line.decode(errors="replace").rstrip())
        output.seek(0)
        found = {each.gpu.uuid: each for each in map(_decode, output) if each}
    return sorted(found.values(), key=lambda each: each.card_index)


def _decode(line: bytes) -> Found | None:
    try:
        return msgspec.json.decode(line, type=Found)
    except msgspec.DecodeError as error:
        log.warning("NVML: a device is left out (%s)", error)
        return None


def visible(found: list[Found], setting: str | None) -> list[Gpu]:
    """Those that a value of CUDA_VISIBLE_DEVICES names. As in CUDA, the list ends at an entry that names nothing."""
    if setting is None:
        return [each.gpu for each in found]
    chosen: set[Found] = set()
    for entry in map(str.strip, setting.split(",")):
        if not (named := _named_by(entry, found)):
            if entry not in ("", "-1"):
                log.warning("CUDA_VISIBLE_DEVICES is read only up to %r, which names no single GPU.", entry)
            break
        chosen.update(named)
    return [each.gpu for each in found if each in chosen]


def _named_by(entry: str, found: list[Found]) -> list[Found]:
    """An index or the start of a UUID. Naming a card in MIG mode names all of its instances."""
    if entry.isdecimal():
        return [each for each in found if each.card_index == int(entry)]
    if not entry.startswith(("GPU-", "MIG-")):
        return []
    if on_cards := [each for each in found if each.card_uuid.startswith(entry)]:
        return on_cards if len({each.card_index for each in on_cards}) == 1 else []
    instances = [each for each in found if each.gpu.uuid.startswith(entry)]
    return instances if len(instances) == 1 else []
