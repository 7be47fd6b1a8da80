"""Torque's `nodes=2:ppn=8` and PBS Pro's `select=2:ncpus=8`, as so many equal parts."""

import re
from dataclasses import dataclass, field, replace

from gridconsole.formats.jobfiles.batch import Draft, positive, whole_number
from gridconsole.formats.jobfiles.getopt import Option
from gridconsole.formats.jobfiles.pbs.directives import unquoted
from gridconsole.formats.jobfiles.pbs.values import size_mb
from gridconsole.formats.text import shown

GPU_MODELS = ("gpu_model", "gpu_type", "gputype", "accelerator_model")  # Sites' own names for it.
_GPU_MODES = ("default", "shared", "exclusive", "exclusive_thread", "exclusive_process", "reseterr")
_WORD = re.compile(r"[\w.-]+", re.ASCII)


@dataclass
class Chunks:
    count: int = 1
    cpus: int = 1
    ranks: int = 1  # Lines in PBS_NODEFILE.
    threads: int = 0
    memory_mb: int = 0
    gpus: int = 0
    gpu_model: str = ""
    features: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)

    def packed(self) -> "Chunks":
        times = self.count
        amounts = {name: getattr(self, name) * times for name in ("cpus", "ranks", "memory_mb", "gpus")}
        return replace(self, count=1, **amounts)


def of_nodes(draft: Draft, option: Option) -> Chunks:
    text, _, suffix = option.value.partition("#")
    if suffix == "excl":
        draft.job["exclusive"] = True
    for_all = "" if suffix in ("", "excl", "shared") else f":{suffix}"
    return _as_one(option, [_node(draft, option, part + for_all) for part in text.split("+")])


def of_select(draft: Draft, option: Option) -> Chunks:
    return _as_one(option, [_chunk(draft, option, part) for part in option.value.split("+")])


def _node(draft: Draft, option: Option, text: str) -> Chunks:
    first, *rest = text.split(":")
    if first[:1].isalpha() and "=" not in first:
        chunks = Chunks(hosts=[option._replace(value=first).parsed(_word)])
    elif "=" in first:
        chunks, rest = Chunks(), [first, *rest]
    else:
        chunks = Chunks(option._replace(value=first).parsed(positive))
    for part in (_part(option, each) for each in rest):
        if part.name in ("ppn", "ncpus"):
            chunks.cpus = chunks.ranks = part.parsed(positive)
        elif part.name in ("gpus", "ngpus"):
            chunks.gpus = part.parsed(whole_number)
        elif part.name == "mem":
            chunks.memory_mb = part.parsed(size_mb)
        elif part.value:
            raise part.refusal("a node takes only ppn, gpus, mem and properties. Put a comma before other resources")
        elif part.name in _GPU_MODES:
            draft.ignore(part, "a job has its GPUs to itself, in the mode that they are in")
        else:
            chunks.features.append(part._replace(value=part.name).parsed(_word))
    return chunks


def _chunk(draft: Draft, option: Option, text: str) -> Chunks:
    parts = text.split(":")
    chunks = Chunks() if "=" in parts[0] else Chunks(option._replace(value=parts.pop(0)).parsed(positive))
    for part in (_part(option, each) for each in parts):
        if not part.value:
            raise part.refusal("needs a value")
        if amount := {"ncpus": "cpus", "mpiprocs": "ranks", "ompthreads": "threads"}.get(part.name):
            setattr(chunks, amount, max(part.parsed(whole_number), 1))
        elif part.name == "mem":
            chunks.memory_mb = part.parsed(size_mb)
        elif part.name in ("ngpus", "naccelerators"):
            chunks.gpus = part.parsed(whole_number)
        elif part.name in GPU_MODELS:
            chunks.gpu_model = part.value
        elif part.name in ("host", "vnode"):
            chunks.hosts = [part.parsed(_word)]
        elif part.name == "walltime":
            raise part.refusal("is for the whole job. Put a comma before it, not a colon")
        else:
            draft.ignore(part, "nodes are not chosen by it")
    return chunks


def _part(option: Option, text: str) -> Option:
    name, _, value = text.partition("=")
    return Option(name.lower(), unquoted(value), option.line, f"{shown(name)[1:-1]} in {option.label}")


def _word(text: str) -> str:
    if not _WORD.fullmatch(text):
        raise ValueError(f"{shown(text)} is not a name")
    return text


def _as_one(option: Option, parts: list[Chunks]) -> Chunks:
    count, hosts = sum(each.count for each in parts), [host for each in parts for host in each.hosts]
    if any(replace(each, count=1, hosts=[]) != replace(parts[0], count=1, hosts=[]) for each in parts):
        raise option.refusal("parts that differ are not supported. Ask for the same of every node")
    whole = replace(parts[0], count=count, hosts=list(dict.fromkeys(hosts)))
    if len(whole.hosts) == 1 and len(hosts) == len(parts):
        return replace(whole, threads=whole.threads or (whole.cpus if option.name == "select" else 0)).packed()
    if hosts and len(whole.hosts) != count:
        raise option.refusal(f"names {len(whole.hosts)} of the job's {count} nodes. Name them all, or none")
    return whole
