"""A source's latest jobs, cut into the part that is searched and the part that checks what is found."""

from functools import partial
from typing import NamedTuple

from gridconsole.ledger import store
from gridconsole.ledger.models import Source
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.history import version_in_force
from gridconsole.whatif import periods, setups
from gridconsole.whatif.machine import Hardware
from gridconsole.whatif.workload import Workload

_ROWS_READ = 200_000  # More than are studied, since a quiet period shows only part of a machine.


class Split(NamedTuple):
    earlier: Workload
    later: Workload
    hardware: Hardware
    policy: PolicyDocument
    policy_version: int | None


def split(source: Source, most_jobs: int) -> Split:
    """In halves, as nearly as can be without parting jobs that came at the same moment."""
    history = store.read([source], since := periods.start_of_latest(source, _ROWS_READ), details=True)
    # Before the policy, so that an edit between the two makes the search look out of date, and never the reverse.
    version = version_in_force(source.pool).number if source.pool else None
    setup = setups.current_from(source, history)

    between = partial(Workload.of, history.jobs, current=setup.policy, is_native=bool(source.pool))

    everything = between(since, None, is_limited=False)  # Only the halves are replayed.
    times = everything.jobs.submitted[-most_jobs:].tolist() or [0.0]
    # The moment at the edge is passed over if it is crowded: it may be that of a million tasks.
    is_crowded = int((everything.jobs.submitted >= times[0]).sum()) > 1.1 * most_jobs
    times = [each for each in times if each > times[0]] if is_crowded else times
    first, middle = (times[0], times[len(times) // 2]) if times else (everything.until + 1,) * 2
    return Split(between(first, middle), between(middle, None), setup.hardware, setup.policy, version)
