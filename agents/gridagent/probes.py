"""What this machine has, and how much of it is in use."""

import platform as python_platform
import shutil
import time

import psutil

from gridagent import __version__
from gridagent.config import Config
from gridagent.platforms import host, platform
from gridagent.runner.identity import shared_account
from gridagent.scavenging.owner import Readings
from gridconsole.protocol import MAX_WORD_LENGTH, Facts, Gpu, Usage

_MIB = 1024**2


def read_facts(config: Config, gpus: list[Gpu]) -> Facts:
    return Facts(
        cpus=config.cpus or len(platform.usable_cores()),
        memory_mb=config.memory_mb or psutil.virtual_memory().total // _MIB,
        disk_mb=shutil.disk_usage(config.scratch_dir).total // _MIB,
        system=python_platform.system(),
        architecture=python_platform.machine(),
        agent_version=__version__,
        shared_account=shared_account(),
        gpus=gpus,
        attributes=config.attributes,
        utc_offset_s=read_utc_offset_s(),
        multi_node=host.CAN_JOIN_GANGS,
        cpu_model=platform.cpu_model()[:MAX_WORD_LENGTH],
        monitor_only=config.monitor_only,
        can_benchmark=not config.monitor_only,
        can_stage=True,
        can_stream=host.CAN_STREAM,
        can_scavenge=config.allow_scavenging or not config.monitor_only,
        only_if_scavenged=config.monitor_only,
    )


def read_utc_offset_s() -> int:
    host.refresh_time_zone()  # The machine's zone may have been changed since the agent started.
    return time.localtime().tm_gmtoff


def read_usage(config: Config, scratch_used_mb: int, owner: Readings) -> Usage:
    memory = psutil.virtual_memory()
    return Usage(
        cpu_percent=psutil.cpu_percent(),
        memory_used_mb=max(0, memory.total - memory.available) // _MIB,
        disk_free_mb=shutil.disk_usage(config.scratch_dir).free // _MIB,
        load_average=round(platform.load_average(), 2),
        scratch_used_mb=scratch_used_mb,
        keyboard_idle_s=owner.keyboard_idle_s,
        owner_load=owner.load,
    )
