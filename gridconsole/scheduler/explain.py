"""Why a shape of job has no node, from the same tests that matching applies."""

from collections.abc import Sequence
from typing import NamedTuple

from gridconsole.formats.quantities import format_size_mb
from gridconsole.formats.text import counted
from gridconsole.scheduler.model import Node, Shape


class Explanation(NamedTuple):
    summary: str
    needs_action: bool  # Waiting alone will not start it.


def explain(shape: Shape, nodes: Sequence[Node]) -> Explanation:
    if not nodes:
        return Explanation("The pool has no nodes yet.", True)
    admitting = [node for node in nodes if node.admits(shape)]
    if not admitting:
        return Explanation(
            "The only node is the console's own machine, which takes admins' jobs alone until an admin opens it.", True
        )
    big_enough = [node for node in admitting if node.is_big_enough(shape)]
    if not big_enough:
        return Explanation(_too_big(shape, admitting), True)
    accepting = [node for node in big_enough if node.accepting]
    if not accepting:
        return Explanation("Every node that could run it is offline or drained.", True)
    if any(node.has_room(shape) for node in accepting):
        return Explanation("A node has room: it is starting, or that room is kept for a wider job ahead of it.", False)
    return Explanation(f"Waiting its turn for room on the {counted(len(accepting), 'node')} that can run it.", False)


def _too_big(shape: Shape, nodes: Sequence[Node]) -> str:
    wide_enough = [node for node in nodes if node.cpus >= shape.cpus]
    if not wide_enough:
        return f"No node has {counted(shape.cpus, 'core')}; the most is {max(node.cpus for node in nodes):,}."
    wanted = format_size_mb(shape.memory_mb or 1)
    most = format_size_mb(max(node.memory_mb for node in wide_enough))
    return f"No node with {counted(shape.cpus, 'core')} has {wanted} of memory; the most is {most}."
