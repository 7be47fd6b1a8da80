"""Filling a task's scratch folder from the cache."""

import os
import shutil

from gridagent.runner.identity import CannotStart
from gridagent.runner.staging.plan import Plan
from gridagent.runner.staging.transfers import COPY_BYTES, TROUBLES, Transfers, cause_of
from gridconsole.formats import archives
from gridconsole.formats.confined import Confined, inner_name, shown
from gridconsole.protocol import Input


def put_in_place(plan: Plan, transfers: Transfers) -> None:
    for each in plan.staging.inputs:
        try:
            _put(each, plan.scratch, transfers)
        except TROUBLES as error:
            raise CannotStart(f"Cannot put the input {shown(each.path)} in place: {cause_of(error)}.") from None
    for package in plan.staging.packages:
        link = os.path.join(plan.scratch, os.path.basename(package.name))
        if not os.path.lexists(link):  # An input of that name comes first, and the variable still gives the folder.
            os.symlink(os.path.join(plan.setup.packages, package.digest), link)


def _put(wanted: Input, scratch: str, transfers: Transfers) -> None:
    with transfers.read(wanted.digest, cached=True) as source, Confined(scratch) as inside:
        if wanted.unpack:
            if name := inner_name(wanted.path):
                inside.make_folder(name)
            archives.unpack(source, os.path.join(scratch, name))
        else:
            with inside.create(wanted.path, executable=wanted.executable) as copy:
                shutil.copyfileobj(source, copy, COPY_BYTES)
