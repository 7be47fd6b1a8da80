"""From a reading to the bodies that the console takes: its inputs' sources become uploads."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gridconsole.formats.jobfiles.reading import Reading, Step

Fields = dict[str, Any]
Stage = Callable[[str, str], list[Fields]]  # Given a source and its path in scratch, answers with items of `inputs`.


def is_workflow(reading: Reading) -> bool:
    return len(reading.steps) > 1 or reading.format in ("dagman", "workflow")


def inputs_of(job: Fields) -> Iterator[Fields]:
    for holder in (job, *job.get("groups", ())):
        yield from holder.get("inputs") or ()


def sources_of(steps: Iterable[Step]) -> list[str]:
    return list(dict.fromkeys(each["source"] for step in steps for each in inputs_of(step.job) if "source" in each))


def with_uploads(steps: Iterable[Step], stage: Stage) -> list[Fields]:
    """As `steps` of `POST /workflows`. What many tasks or steps name is staged once."""
    stage = functools.cache(stage)

    def uploaded(item: Fields) -> list[Fields]:
        if "source" not in item:
            return [item]
        asked = {flag: True for flag in ("executable", "unpack") if item.get(flag)}
        return [each if each.get("unpack") else each | asked for each in stage(item["source"], item["path"])]

    def resolved(holder: Fields) -> Fields:
        inputs = [each for item in holder.get("inputs") or () for each in uploaded(item)]
        return holder | {"inputs": inputs} if holder.get("inputs") else holder

    def body(step: Step) -> Fields:
        job = dict(resolved(step.job))
        if job.get("groups"):
            job["groups"] = list(map(resolved, job["groups"]))
        return {"name": step.name, "job": job, "after": step.after} | (
            {"part_of": step.part_of} if step.part_of else {}
        )

    return list(map(body, steps))


def is_program(data: bytes) -> bool:
    """A browser does not say whether a file is executable."""
    return data.startswith((b"#!", b"\x7fELF"))
