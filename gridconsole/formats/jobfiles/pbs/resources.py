"""What -l asks for, as what each node must give."""

import re

from gridconsole.formats.jobfiles.batch import (
    CORES_OF_A_SMALL_NODE,
    Draft,
    grouped,
    has_feature,
    is_one_of,
    positive,
    shared_out,
    whole_number,
)
from gridconsole.formats.jobfiles.getopt import Option
from gridconsole.formats.jobfiles.pbs.chunks import GPU_MODELS, Chunks, of_nodes, of_select
from gridconsole.formats.jobfiles.pbs.values import duration_s, size_mb
from gridconsole.formats.resources import parse_resources
from gridconsole.formats.text import shown

_REFUSED = grouped(
    {
        "prologue epilogue": "prologues and epilogues are not run. Call them from the script",
        "mppwidth mppnppn mppdepth mppnodes size tpn trl": "is not supported. Use nodes=N:ppn=N or select=N:ncpus=N",
        "ppn": "belongs to nodes. Write nodes=N:ppn=N",
        "depend": "write it as -W depend",
        "signal": "is not supported",
    }
)
_WHY_IGNORED = grouped(
    {
        "cput pcput": "only walltime is limited",
        "vmem pvmem": "address space is not limited, only the memory in use",
        "min_walltime soft_walltime": "the job is given its whole walltime",
    }
)


def read_resources(draft: Draft, asked: dict[str, Option]) -> None:
    """Takes out of `asked` what it understands, and warns of the rest."""
    draft.screen(asked.values(), {}, _REFUSED)
    chunks, origin = _chunks(draft, asked)
    if option := asked.pop("place", None):
        chunks = _placed(draft, option, chunks)
    _read_job_wide(draft, asked, chunks)
    if origin and chunks.gpu_model and not chunks.gpus:
        draft.warn(origin, "the GPU's model is ignored, since the job asks for no GPU. Add ngpus")
    draft.job |= {"nodes": chunks.count, "cpus": chunks.cpus}
    if memory_mb := _memory_mb(draft, asked, chunks):
        draft.job["memory_mb"] = memory_mb
    if chunks.gpus:
        draft.job |= {"gpus": chunks.gpus} | ({"gpu_model": chunks.gpu_model} if chunks.gpu_model else {})
    if origin:
        for clause in [*map(has_feature, chunks.features), *([is_one_of(chunks.hosts)] if chunks.hosts else [])]:
            draft.require(origin, clause)
    _read_placement(draft, asked)
    _read_limits(draft, asked)
    for option in asked.values():
        draft.ignore(option, _WHY_IGNORED.get(option.name, "there is no such resource here"))
    draft.export({"PBS_NUM_NODES": chunks.count, "PBS_NUM_PPN": chunks.ranks, "PBS_NP": chunks.count * chunks.ranks})
    if chunks.threads:
        draft.export({"OMP_NUM_THREADS": chunks.threads, "NCPUS": chunks.threads})


def _chunks(draft: Draft, asked: dict[str, Option]) -> tuple[Chunks, Option | None]:
    nodes, select = asked.pop("nodes", None), asked.pop("select", None)
    if nodes and select:
        raise select.refusal("cannot be given together with nodes")
    if not select:
        return of_nodes(draft, nodes) if nodes else Chunks(), nodes
    chunks = of_select(draft, select)
    chunks.threads = chunks.threads or chunks.cpus
    is_arranged = "place" in asked and re.search("pack|scatter|excl|group=host", asked["place"].value.lower())
    if chunks.count > 1 and chunks.cpus == 1 and not (is_arranged or chunks.hosts):
        # PBS may put chunks anywhere. Whoever asks for single cores does not mean a node for each.
        draft.warn(select, f"its {chunks.count} chunks share one node. Add -l place=scatter for a node each")
        return chunks.packed(), select
    return chunks, select


def _placed(draft: Draft, option: Option, chunks: Chunks) -> Chunks:
    for word in option.value.split(":"):
        if word.lower() in ("pack", "group=host"):
            if len(chunks.hosts) > 1:
                raise option.refusal("cannot pack chunks that name different nodes")
            chunks = chunks.packed()
        elif word.lower() in ("excl", "exclhost"):
            draft.job["exclusive"] = True
        elif group := re.fullmatch(r"group=([A-Za-z_]\w*)", word, re.ASCII | re.IGNORECASE):
            draft.job["same"] = group[1]
        elif word.lower() not in ("free", "scatter", "vscatter", "shared"):
            raise option.refusal(
                f"{shown(word)} is not free, pack, scatter, vscatter, excl, exclhost, shared or group="
            )
    return chunks


def _read_job_wide(draft: Draft, asked: dict[str, Option], chunks: Chunks) -> None:
    for name in ("ncpus", "procs"):
        if option := asked.pop(name, None):
            chunks.cpus = max(chunks.cpus, shared_out(option.parsed(positive), chunks.count))
            chunks.ranks = chunks.cpus if name == "procs" else chunks.ranks
            if name == "procs" and chunks.count == 1 and chunks.cpus > CORES_OF_A_SMALL_NODE:
                draft.warn(option, f"it waits for {chunks.cpus} cores on one node. Use nodes=N:ppn=N to spread them")
    for name in ("ngpus", "gpus"):
        if option := asked.pop(name, None):
            chunks.gpus = max(chunks.gpus, shared_out(option.parsed(whole_number), chunks.count))
    for name in GPU_MODELS:
        if chunks.gpus and (option := asked.pop(name, None)):
            chunks.gpu_model = option.value
    if option := asked.pop("mpiprocs", None):
        chunks.ranks = shared_out(option.parsed(positive), chunks.count)
    if option := asked.pop("ompthreads", None):
        chunks.threads = option.parsed(positive)


def _memory_mb(draft: Draft, asked: dict[str, Option], chunks: Chunks) -> int:
    """`mem` is for the whole job and `pmem` for each core. Some sites ask with `vmem` and `pvmem` instead."""
    mb = chunks.memory_mb
    for whole, each in (("mem", "pmem"), ("vmem", "pvmem")):
        for option in filter(None, [asked.pop(whole, None), asked.pop(each, None)]):
            size = option.parsed(size_mb)
            if size == 1 and option.value.isdigit():
                draft.warn(option, "a number without a unit is bytes, as in PBS. Add mb or gb")
            mb = max(mb, size * chunks.cpus if option.name == each else shared_out(size, chunks.count))
        if mb:
            break
    return mb


def _read_placement(draft: Draft, asked: dict[str, Option]) -> None:
    if option := asked.pop("feature", None):
        for choice in filter(None, re.split("[:&]", option.value)):
            draft.require(option, f"({' || '.join(map(has_feature, choice.split('|')))})")
    if option := asked.pop("host", None):
        draft.require(option, is_one_of(option.value.split("+")))
    if "naccesspolicy" in asked and asked["naccesspolicy"].value.lower() in ("singlejob", "singletask"):
        del asked["naccesspolicy"]
        draft.job["exclusive"] = True
    if "n" in draft.options:
        draft.job["exclusive"] = True


def _read_limits(draft: Draft, asked: dict[str, Option]) -> None:
    for name in ("max_walltime", "walltime"):
        if (option := asked.pop(name, None)) and (seconds := option.parsed(duration_s)):
            draft.job["time_limit_s"] = seconds
    for name in ("file", "jobfs"):
        if (option := asked.pop(name, None)) and (mb := option.parsed(size_mb)):
            draft.job["disk_mb"] = mb if name == "file" else shared_out(mb, draft.job["nodes"])
    if option := asked.pop("gres", None):
        draft.job["resources"] = option.parsed(lambda text: parse_resources(text.replace("+", ":").replace("%", ",")))
