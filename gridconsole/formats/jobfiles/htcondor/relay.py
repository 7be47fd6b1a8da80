"""Files that pass from one node of a DAG to the next.

DAGMan submits a node once its parents have ended, so its inputs are as they left them. Here the whole graph is
submitted at once, so the task takes them from the submit folder as it starts.
"""

from typing import Any

from gridconsole.formats.jobfiles.htcondor.description import Description

# A link, unlike a copy, is not mistaken for a new file that is to be sent back.
_TAKE_INPUTS = """\
take() { rm -rf "./$2"; mkdir -p "$(dirname "./$2")"
  if [ "$how" = link ] && [ -f "$1" ]; then ln -s "$1" "./$2"; else cp -RL "$1" "./$2"; fi || exit; }
how=$1; shift
while [ "$1" != -- ]; do
  if [ ! -e "$1" ]; then
    [ "$3" = sent ] || { echo "The input $1 was not made, or this node does not share its folder." >&2; exit 1; }
  elif [ "$2" != . ]; then take "$1" "$2"
  else for each in "$1"/* "$1"/.[!.]*; do [ ! -e "$each" ] || take "$each" "${each##*/}"; done; fi
  shift 3
done
shift; exec "$@"
"""


def relayed(
    task: Description, inputs: list[dict[str, Any]], command: list[str], *, in_scratch: bool, may_link: bool
) -> tuple[list[dict[str, Any]], list[str]]:
    """The inputs that can be sent now, and the command that first takes them afresh where it can reach them."""
    sent, words = [], []
    for each in inputs:
        if exists := bool(task.surroundings.files.kind_of(each["source"])):
            sent.append(each)
        if not (exists and each.get("executable")):
            words += [each["source"], each["path"], "sent" if exists else "awaited"]
    if not words or not in_scratch:
        return sent if in_scratch else [each for each in inputs if each in sent or each.get("executable")], command
    named_by = next(filter(task.text, ("transfer_input_files", "input", "executable")))
    task.warn(named_by, "what a parent makes reaches this job only on nodes that share the submit folder")
    return sent, ["/bin/sh", "-c", _TAKE_INPUTS, "take-inputs", "link" if may_link else "copy", *words, "--", *command]
