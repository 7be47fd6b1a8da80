"""Files that pass from one node of a DAG to the next.

DAGMan submits a node once its parents have ended, so its inputs are as they left them. Here the whole graph is
submitted at once, so the task takes them from the submit folder as it starts.
"""

from typing import Any

from gridconsole.formats.jobfiles.htcondor.description import Description

Fields = dict[str, Any]

# Its arguments are `link` or `copy`, then each input's source, path and standing, then `--` and the command.
_TAKE_INPUTS = """\
unset TAKE_INPUTS
take() {
  to="$GRID_SCRATCH/$2"
  rm -rf "$to" && mkdir -p "${to%/*}" || exit
  if [ "$how" = link ] && [ -f "$1" ]; then ln -s "$1" "$to"; else cp -RL "$1" "$to"; fi || exit
}
how=$1; shift
while [ "$1" != -- ]; do
  case $3,${GRID_RESUMED-} in *saved,1) shift 3; continue; esac
  if [ ! -e "$1" ]; then
    case $3 in awaited*) echo "The input $1 was not made, or this node does not share its folder." >&2; exit 1; esac
  elif [ "$2" != . ]; then take "$1" "$2"
  else for each in "$1"/* "$1"/.[!.]*; do [ ! -e "$each" ] || take "$each" "${each##*/}"; done; fi
  shift 3
done
shift; exec "$@"
"""


def already_made(task: Description, inputs: list[Fields]) -> list[Fields]:
    return [each for each in inputs if task.surroundings.files.kind_of(each["source"])]


def relayed(task: Description, job: Fields) -> Fields:
    """Inputs that exist are still sent, for a node that cannot reach the folder. One that can takes them afresh."""
    sent, saved = already_made(task, job["inputs"]), (job["checkpoint"] or {}).get("files", ())
    sources, words = {each["source"] for each in sent}, []
    for each in job["inputs"]:
        standing = "sent" if each["source"] in sources else "awaited"
        if standing == "awaited" or not each.get("executable"):
            is_saved = "*" in saved or each["path"] in saved
            words += [each["source"], each["path"], standing + ",saved" * is_saved]
    if not words:
        return {}
    named_by = next(filter(task.text, ("transfer_input_files", "input", "executable")))
    task.warn(named_by, "what a parent makes reaches this job only on nodes that share the submit folder")
    # A link, unlike a copy, is not mistaken for a new file that is to be sent back.
    how = "link" if job.get("keep_changed") and not saved else "copy"
    command = ["/bin/sh", "-c", 'eval "$TAKE_INPUTS"', "sh", how, *words, "--", *job["command"]]
    return {"inputs": sent, "command": command, "env": {"TAKE_INPUTS": _TAKE_INPUTS}}
