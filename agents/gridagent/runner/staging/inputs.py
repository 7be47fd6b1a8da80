"""Filling a task's scratch folder from the cache."""

import os
import shutil
from collections.abc import Callable, Iterator

from gridagent.platforms import host
from gridagent.runner.identity import CannotStart
from gridagent.runner.staging import takes
from gridagent.runner.staging.plan import Plan
from gridagent.runner.staging.transfers import COPY_BYTES, TROUBLES, Transfers, cause_of
from gridconsole.formats import archives
from gridconsole.formats.confined import Confined, inner_name, shown
from gridconsole.formats.quantities import exact_size_mb
from gridconsole.protocol import Input, Package


def put_in_place(plan: Plan, transfers: Transfers, note: Callable[[str], None]) -> None:
    limit_mb, used = plan.setup.work.disk_mb, 0
    try:
        copies = takes.in_order(plan, note)
    except OSError as error:
        raise CannotStart(f"Cannot read the input {shown(str(error.filename))}: {error.strerror}.") from None
    for each, origin in copies:
        try:
            if limit_mb:
                used = _within_limit(used, _sizes(each, transfers), limit_mb)
            _put(each, origin, plan.scratch, transfers)
        except TROUBLES as error:
            raise CannotStart(f"Cannot put the input {shown(each.path)} in place: {cause_of(error)}.") from None
    for package in plan.staging.packages:
        _link(package, plan)


def _sizes(wanted: Input, transfers: Transfers) -> Iterator[int]:
    if not wanted.unpack:
        yield wanted.size
        return
    with transfers.read(wanted.digest, cached=True) as source:
        yield from (member.size for member in archives.members(source))


def _within_limit(used: int, sizes: Iterator[int], limit_mb: int) -> int:
    """Returns the new total. Nothing measures scratch until the task starts, and an archive can hold any amount."""
    for size in sizes:
        if (used := used + size) > limit_mb * 1024**2:
            raise CannotStart(f"Its inputs come to more than its disk limit of {exact_size_mb(limit_mb)}.")
    return used


def _link(package: Package, plan: Plan) -> None:
    folder = os.path.join(plan.setup.packages, package.digest)
    if not os.access(folder, os.X_OK):
        raise CannotStart(
            f"The job's account cannot reach the package {shown(package.name)} in {plan.setup.packages}. "
            "Give this node's agent a --cache-dir that every account can enter."
        )
    link = os.path.join(plan.scratch, os.path.basename(package.name))
    if not os.path.lexists(link):  # An input of that name comes first, and the variable still gives the folder.
        host.link_folder(folder, link)


def _put(wanted: Input, origin: str, scratch: str, transfers: Transfers) -> None:
    with transfers.read(origin or wanted.digest, cached=not origin) as source, Confined(scratch) as inside:
        if wanted.unpack:
            if name := inner_name(wanted.path):
                inside.make_folder(name)
            archives.unpack(source, os.path.join(scratch, name))
        else:
            with inside.create(wanted.path, executable=wanted.executable) as copy:
                shutil.copyfileobj(source, copy, COPY_BYTES)
