"""Jobs and slots as expressions see them. `formats/attributes.py` describes each name."""

from collections.abc import Iterable, Iterator, Sequence

from gridconsole.classad import ANYTHING, Ad, Expression, Value, literal, parse
from gridconsole.formats.attributes import NODE_ATTRIBUTES, as_ad, local_clock, parsed_or_error
from gridconsole.protocol import Gpu
from gridconsole.scheduler.model import Job, Node, Request

OF_ONE_JOB = frozenset({"clusterid", "qdate", "jobprio", ANYTHING})
MEASURED = frozenset({"loadavg", "disk", "keyboardidle", "ownerload"})
_SHARE_OF_MEMORY = parse("TARGET.Memory * MY.RequestCpus / TARGET.Cpus")


def _without_gaps(values: dict[str, Value | Expression | None]) -> dict[str, Value | Expression]:
    return {name: value for name, value in values.items() if value is not None}


def job_ad(job: Job, request: Request) -> Ad:
    ours: dict[str, Value | Expression | None] = {
        "owner": request.owner_name,
        "acctgroup": request.project,
        "requestcpus": request.cpus,
        "requestmemory": request.memory_mb or _SHARE_OF_MEMORY,
        "requestgpus": request.gpus,
        "allowedexecuteduration": request.time_limit_s,
        "clusterid": job.id,
        "qdate": int(job.submitted_at),
        "jobprio": job.priority,
        "requirements": parsed_or_error(request.requirements) if request.requirements else True,
        "rank": parsed_or_error(request.rank) if request.rank else 0,
    }
    # Ours come last, even where they are absent, so that nothing can stand in for them.
    # RequestDisk is not among them, since jobs and nodes were free to define it before disk could be asked for.
    disk = {"requestdisk": request.disk_mb * 1024} if request.disk_mb else {}
    return _without_gaps({**as_ad(request.attributes), **disk, **ours})


def slot_ad(
    node: Node, number: int, cpus: int, memory_mb: int, gpus: Sequence[Gpu], own: Iterable[tuple[str, str]] = ()
) -> Ad:
    models, capabilities = {gpu.model for gpu in gpus}, [gpu.capability for gpu in gpus if gpu.capability is not None]
    ours: dict[str, Value | Expression | None] = {
        "machine": node.name,
        "name": f"slot{number or 1}@{node.name}",
        "opsys": "macOS" if node.system == "Darwin" else node.system.upper(),
        "arch": "X86_64" if node.architecture in ("x86_64", "AMD64") else node.architecture,
        "slotid": number or 1,
        "partitionableslot": not number,
        "cpus": cpus,
        "memory": memory_mb,
        "gpus": len(gpus),
        "gpus_devicename": models.pop() if len(models) == 1 else None,
        "gpus_globalmemorymb": min((gpu.memory_mb for gpu in gpus), default=None),
        "gpus_capability": float(min(capabilities)) if capabilities else None,
        "totalcpus": node.cpus,
        "totalmemory": node.whole_memory_mb or node.memory_mb,
        "totalgpus": len(node.gpus),
        **readings_of(node),
        **local_clock(node.utc_offset_s),
        "isownersjob": parse(f"TARGET.Owner =?= {literal(node.only_for)}") if node.only_for else None,
    }
    defaults = {
        "keyboardidle": node.keyboard_idle_s,
        "ownerload": node.owner_load,
        "hasapptainer": "apptainer" in node.containers or None,
        "haspodman": "podman" in node.containers or None,
    }
    # IsOwnersJob is there for what it reads, which keeps different users' jobs from sharing a shape.
    return _without_gaps({**defaults, **as_ad((*node.attributes.items(), *own)), **ours})


def readings_of(node: Node) -> dict[str, Value]:
    return {"disk": node.disk_free_mb * 1024, "loadavg": round(float(node.load_average), 2)}


def node_ad(node: Node) -> Ad:
    return slot_ad(node, 0, node.cpus, node.memory_mb, node.gpus)


def as_text(ad: Ad, custom_names: Iterable[str], now: float) -> dict[str, str]:
    """A slot's ad for people: names as they were written, and the clock as it stands."""
    shown = {}
    for name in (*NODE_ATTRIBUTES, *custom_names):
        value = ad.get(name.lower())
        if isinstance(value, Expression):
            shown[name] = literal(value.evaluate(ad, now=now)) if name in NODE_ATTRIBUTES else value.text
        elif value is not None:
            shown[name] = literal(value)
    return shown


def leaves(expression: Expression) -> Iterator[Expression]:
    """What its `&&` and `||` join."""
    parts = max(expression.split("&&"), expression.split("||"), key=len)
    if len(parts) == 1:
        yield expression
    else:
        yield from (leaf for part in parts for leaf in leaves(part))


def reads_of(values: Iterable[object]) -> frozenset[str]:
    return frozenset().union(*(each.reads for each in values if isinstance(each, Expression)))


def reachable(names: Iterable[str], *ads: Ad) -> frozenset[str]:
    """These names, and all that looking them up in the ads may lead to."""
    found, fresh = set[str](), set(names)
    while fresh:
        found |= fresh
        if ANYTHING in fresh:
            return frozenset(found.union(*ads))
        fresh = set(reads_of(ad.get(name) for ad in ads for name in fresh)) - found
    return frozenset(found)


def reads_clock(names: Iterable[str], *ads: Ad) -> bool:
    return any(value.reads_clock for ad in ads for value in map(ad.get, names) if type(value) is Expression)
