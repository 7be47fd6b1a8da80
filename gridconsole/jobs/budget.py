"""How long a question to the scheduler may take."""

import time

from gridconsole.scheduler.survey import HasTime


def within(seconds: float) -> HasTime:
    """Of processor time, so that a busy console gives the same answers as an idle one."""
    until = time.thread_time() + seconds
    return lambda: time.thread_time() < until
