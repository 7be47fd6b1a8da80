"""From Slurm's tasks, and its amounts for each task, core or GPU, to what each node must give."""

import itertools
import re
from typing import NamedTuple

from gridconsole.formats.jobfiles.batch import CORES_OF_A_SMALL_NODE, Draft, positive, shared_out
from gridconsole.formats.jobfiles.getopt import Option
from gridconsole.formats.quantities import parse_size_mb
from gridconsole.formats.resources import parse_resources
from gridconsole.formats.text import shown

MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
_GPU_OPTIONS = ("gres", "gpus-per-node", "gpus-per-task", "gpus")
_MAX_NODES = 4096
_SIZE = re.compile(r"[0-9]{1,15}(?:[kmgt]b?)?", re.IGNORECASE)
_GPUS = re.compile(r"([0-9]{1,9})|([\w.+-]+)(?::([0-9]{1,9}))?", re.ASCII)


class _Gpus(NamedTuple):
    number: int = 0
    model: str = ""


class _Shape(NamedTuple):
    nodes: int
    tasks: int | None  # None unless the options say, as for SLURM_NTASKS.
    tasks_per_node: int


def read_resources(draft: Draft, listed_nodes: int) -> None:
    asked = {name: draft.get(name, _gres if name == "gres" else _gpus) or _Gpus() for name in _GPU_OPTIONS}
    counts = {name: each.number for name, each in asked.items()}
    shape = _shape(draft, counts, listed_nodes)
    gpus = _gpus_per_node(draft, counts, shape)
    cpus = _cpus_per_node(draft, shape, gpus)
    draft.job |= {"nodes": shape.nodes, "cpus": cpus}
    if gpus:
        draft.job["gpus"] = gpus
        _read_model(draft, asked)
    _read_memory(draft, cpus, gpus)
    _read_exclusive(draft)
    if disk_mb := draft.get("tmp", _size_mb):
        draft.job["disk_mb"] = disk_mb
    if licences := draft.get("licenses", _licences):
        draft.job["resources"] = licences
    _describe(draft, shape)


def _shape(draft: Draft, gpus: dict[str, int], listed_nodes: int) -> _Shape:
    tasks, per_node = draft.get("ntasks", positive), draft.get("ntasks-per-node", positive)
    least, most = draft.get("nodes", _node_range) or (listed_nodes or 1, _MAX_NODES)
    gpus_per_node = gpus["gres"] or gpus["gpus-per-node"]
    if not tasks and gpus["gpus-per-task"]:
        tasks = gpus["gpus"] // gpus["gpus-per-task"] or None
    nodes = max(least, shared_out(tasks or 1, per_node) if per_node else 1)
    if nodes > most:
        raise draft.options["ntasks-per-node"].refusal(f"{tasks} tasks need {nodes} nodes, and there may be {most}")
    if gpus_per_node:
        nodes = min(max(nodes, shared_out(gpus["gpus"], gpus_per_node)), most)
    if tasks and tasks < nodes and "nodes" in draft.options:
        draft.warn(draft.options["nodes"], f"there are fewer tasks than nodes, so it gets {tasks}, as in Slurm")
        nodes = tasks
    if per_gpu := draft.get("ntasks-per-gpu", positive):
        _need_gpus(draft.options["ntasks-per-gpu"], gpus["gpus"] or gpus_per_node or tasks or 0)
        tasks = tasks or per_gpu * (gpus["gpus"] or gpus_per_node * nodes)
    tasks = tasks or (per_node and per_node * nodes)
    return _Shape(nodes, tasks, per_node or shared_out(tasks or 1, nodes))


def _gpus_per_node(draft: Draft, gpus: dict[str, int], shape: _Shape) -> int:
    in_all = gpus["gpus"]
    if not any(gpus.values()) and (per_gpu := draft.get("ntasks-per-gpu", positive)):
        return shared_out(shape.tasks_per_node, per_gpu)
    per_node, for_tasks = gpus["gres"] or gpus["gpus-per-node"], gpus["gpus-per-task"] * shape.tasks_per_node
    if gpus["gpus-per-node"] not in (0, per_node):
        draft.ignore(draft.options["gpus-per-node"], "--gres decides, as in Slurm")
    if 0 < per_node < for_tasks:
        draft.warn(draft.options["gpus-per-task"], f"a node's tasks need {for_tasks} GPUs, so it gets those")
    each = max(per_node, for_tasks, shared_out(in_all, shape.nodes))
    if in_all and each * shape.nodes != in_all:
        draft.warn(draft.options["gpus"], f"every node gets the same, so it has {each * shape.nodes} GPUs in all")
    return each


def _cpus_per_node(draft: Draft, shape: _Shape, gpus: int) -> int:
    cpus = (draft.get("cpus-per-task", positive) or 1) * (1 if "overcommit" in draft.options else shape.tasks_per_node)
    if per_gpu := draft.get("cpus-per-gpu", positive):
        _need_gpus(draft.options["cpus-per-gpu"], gpus)
        cpus = max(cpus, per_gpu * gpus)
    if "ntasks" in draft.options and shape.tasks_per_node > 1 and cpus > CORES_OF_A_SMALL_NODE:
        _warn_if_slurm_would_spread(draft, shape, cpus)
    return max(cpus, draft.get("mincpus", positive) or 1)


def _warn_if_slurm_would_spread(draft: Draft, shape: _Shape, cpus: int) -> None:
    if {"ntasks-per-node", "nodelist", "nodefile"} & draft.options.keys():
        return
    if not (sizes := draft.get("nodes", _node_range)):
        draft.warn(draft.options["ntasks"], f"it waits for {cpus} cores on one node. Add --nodes to spread the tasks")
    elif sizes[1] > shape.nodes:
        draft.warn(draft.options["nodes"], f"it gets the fewest, {shape.nodes}, and waits for {cpus} cores on each")


def _read_model(draft: Draft, asked: dict[str, _Gpus]) -> None:
    for name, (_, model) in asked.items():
        if model and draft.job.setdefault("gpu_model", model).lower() != model.lower():
            raise draft.options[name].refusal("a job can have only one type of GPU")


def _read_memory(draft: Draft, cpus: int, gpus: int) -> None:
    for name, variable, times in (("mem", "NODE", 1), ("mem-per-cpu", "CPU", cpus), ("mem-per-gpu", "GPU", gpus)):
        if (mb := draft.get(name, _size_mb)) is None:
            continue
        _need_gpus(draft.options[name], times)
        if mb:
            draft.job["memory_mb"] = mb * times
            draft.export({f"SLURM_MEM_PER_{variable}": mb})
        else:
            draft.job["exclusive"] = True  # All of a node's memory leaves none for other jobs.


def _read_exclusive(draft: Draft) -> None:
    if not (option := draft.options.get("exclusive")):
        return
    if option.value.lower() in ("user", "mcs", "oversubscribe"):
        draft.ignore(option, "other users' jobs may share the node. Leave out its value to take nodes whole")
    elif option.value.lower() in ("", "exclusive", "topo"):
        draft.job["exclusive"] = True
    else:
        raise option.refusal(f"{shown(option.value)} is not user, mcs or topo")


def _describe(draft: Draft, shape: _Shape) -> None:
    """Slurm sets most of these only if they were asked for, and scripts test for that."""
    for name in ("cpus-per-task", "cpus-per-gpu", "ntasks-per-node", "ntasks-per-gpu", *_GPU_OPTIONS[1:]):
        if name in draft.options:
            draft.export({f"SLURM_{name.upper().replace('-', '_')}": draft.text(name)})
    if "overcommit" in draft.options:
        draft.export({"SLURM_OVERCOMMIT": 1})
    draft.export(dict.fromkeys(("SLURM_JOB_NUM_NODES", "SLURM_NNODES"), shape.nodes))
    if shape.tasks:
        each, more = divmod(shape.tasks, shape.nodes)
        shares = [(each + 1, more), (each, shape.nodes - more)]
        folded = ",".join(f"{tasks}(x{nodes})".removesuffix("(x1)") for tasks, nodes in shares if nodes)
        draft.export({"SLURM_NTASKS": shape.tasks, "SLURM_NPROCS": shape.tasks, "SLURM_TASKS_PER_NODE": folded})


def _need_gpus(option: Option, count: int) -> None:
    if not count:
        raise option.refusal("the job asks for no GPU. Add --gpus or --gres=gpu")


def _node_range(text: str) -> tuple[int, int]:
    """Newer releases also take a list of sizes, or a range with a step."""
    sizes = [positive(each) for each in re.split("[-,]", text.partition(":")[0])]
    if any(later < earlier for earlier, later in itertools.pairwise(sizes)):
        raise ValueError(f"{shown(text)} must count upwards")
    return sizes[0], sizes[-1]


def _size_mb(text: str) -> int:
    if not _SIZE.fullmatch(text):
        raise ValueError(f"{shown(text)} is not a size. Write a whole number and K, M, G or T, such as 1500M")
    return parse_size_mb(text)


def _gpus(text: str) -> _Gpus:
    if "," in text:
        raise ValueError("a job can have only one type of GPU")
    if not (found := _GPUS.fullmatch(text)):
        raise ValueError(f"{shown(text)} is not COUNT or TYPE:COUNT")
    return _Gpus(int(found[1] or found[3] or 1), found[2] or "")


def _gres(text: str) -> _Gpus:
    if text.lower() == "none":
        return _Gpus()
    kinds = []
    for item in text.split(","):
        name, _, kind = re.sub("^gres[:/]", "", item).replace("=", ":").partition(":")
        if name.lower() != "gpu":
            raise ValueError(f"only gpu is known, not {shown(name)}. Use --tmp for disk, and --licenses for the rest")
        kinds.append(kind or "1")
    return _gpus(",".join(kinds))


def _licences(text: str) -> dict[str, int]:
    if "|" in text:
        raise ValueError("a choice of licences is not supported. Name one")
    return parse_resources(re.sub("@[^:,]*", "", text))
