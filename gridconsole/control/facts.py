"""What an agent says of its machine, made fit to store and to match against."""

from contextlib import suppress

from msgspec.structs import replace

from gridconsole.control.model import LiveNode
from gridconsole.formats.attributes import KEPT_FROM_NODES, checked_attributes
from gridconsole.formats.images import RUNTIMES
from gridconsole.formats.text import one_line
from gridconsole.protocol import Facts

_LONGEST_NAME = 100


def take(node: LiveNode, reported: Facts) -> None:
    names = ("system", "architecture", "agent_version", "shared_account", "cpu_model", "agent_build", "isolation")
    facts = replace(
        reported,
        **{name: _printable(getattr(reported, name)) for name in names},
        gpus=list({gpu.uuid: replace(gpu, model=_printable(gpu.model)) for gpu in reported.gpus}.values()),
        containers=",".join(each for each in RUNTIMES if each in reported.containers.split(",")),
        upgrade_note=one_line(reported.upgrade_note),
        attributes=_acceptable(reported.attributes),
    )
    node.reported, node.facts = reported, facts
    node.cpus, node.memory_mb, node.gpus = facts.cpus, facts.memory_mb, tuple(facts.gpus)
    node.multi_node, node.can_stage, node.can_stream = facts.multi_node, facts.can_stage, facts.can_stream
    node.whole_memory_mb = facts.whole_memory_mb
    node.containers = tuple(filter(None, facts.containers.split(",")))
    node.system, node.architecture, node.utc_offset_s = facts.system, facts.architecture, facts.utc_offset_s


def _printable(text: str) -> str:
    return one_line(text)[:_LONGEST_NAME]


def _acceptable(attributes: dict[str, str]) -> dict[str, str]:
    """An honest agent has refused the others already."""
    accepted: dict[str, str] = {}
    for name, text in attributes.items():
        with suppress(ValueError):
            accepted |= checked_attributes({name: text}, KEPT_FROM_NODES)
    return accepted
