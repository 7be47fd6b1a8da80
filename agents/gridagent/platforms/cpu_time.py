"""Processor time of the whole machine, which psutil gives alike on every system."""

import psutil


def busy_s() -> float:
    """Without interrupts, which are as likely to be a task's as the owner's."""
    times = psutil.cpu_times()
    return times.user + times.system + getattr(times, "nice", 0.0)
