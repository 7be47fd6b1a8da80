"""Files that pass from one node of a DAG to the next.

DAGMan submits a node once its parents have ended, so its inputs are as they left them. Here the whole graph is
submitted at once, so the task takes them from the submit folder as it starts.
"""

from typing import Any

from gridconsole.formats.jobfiles.htcondor.description import Description
from gridconsole.formats.jobfiles.htcondor.makers import Makers
from gridconsole.formats.jobfiles.prologue import PROLOGUE

Fields = dict[str, Any]

# Its arguments are `tidy` or `leave`; standard input's path, or nothing; each input's source, path and standing; then
# `--` and the command. It works in a subshell, so that its variables cannot change the task's.
_TAKE_INPUTS = """\
unset TAKE_INPUTS
take() {
  to="$GRID_SCRATCH/$2"
  [ -f "$1" ] && cmp -s "$1" "$to" && return
  rm -rf "$to" && mkdir -p "${to%/*}" && cp -RL "$1" "$to" || exit
  case $3 in *program*) chmod +x "$to"; esac
  if [ "$how" = tidy ] && [ -f "$to" ]; then printf '%s %s\\n' "$(cksum <"$to")" "$2"; fi
}
take_all() {
  how=$1 old=; shift 2
  while [ "$1" != -- ]; do
    case $3,${GRID_RESUMED-} in *saved,1) shift 3; continue; esac
    if [ ! -e "$1" ]; then
      case $3 in sent*) old="$old${old:+, }$1";; *)
        printf 'The input %s was not made, or this node does not share its folder.\\n' "$1" >&2; exit 1
      esac
    elif [ "$1" -ef "$2" ]; then :
    elif [ "$2" != . ]; then take "$1" "$2" "$3"
    else for each in "$1"/* "$1"/.[!.]*; do [ ! -e "$each" ] || take "$each" "${each##*/}"; done; fi
    shift 3
  done
  [ -z "$old" ] || printf 'This node cannot reach %s, so the task has what was there at submission.\\n' "$old" >&2
}
TAKE_INPUTS=$(take_all "$@") || exit
[ -z "$2" ] || exec <"$2"
shift 2; while [ "$1" != -- ]; do shift 3; done; shift
[ -n "$TAKE_INPUTS" ] || exec "$@"
(exec "$@"); code=$?
printf '%s\\n' "$TAKE_INPUTS" | while read -r sum size name; do
  to="$GRID_SCRATCH/$name"
  if [ -f "$to" ] && [ "$(cksum <"$to")" = "$sum $size" ]; then rm -f "$to"; fi
done
exit $code
"""
_NAMING_INPUTS = ("transfer_input_files", "input", "executable")


def relayed(task: Description, job: Fields, makers: Makers) -> Fields:
    """Inputs that exist are still sent, for a node that cannot reach the folder, unless an ancestor remakes them."""
    if not job["inputs"]:
        return {}
    sent, words, saved = [], [], (job["checkpoint"] or {}).get("files", ())
    for each in job["inputs"]:
        is_sent = bool(task.surroundings.files.kind_of(each["source"])) and not makers.of(each["source"])
        is_saved = "*" in saved or each["path"] in saved
        standing = ("sent" if is_sent else "awaited") + ",program" * ("executable" in each) + ",saved" * is_saved
        sent += [each] * is_sent
        words += [each["source"], each["path"], standing]
    if not job.get("cwd") and (job["inputs"] != sent or any("executable" not in each for each in sent)):
        task.warn(_named_by(task), "what a parent makes reaches this job only on nodes that share the submit folder")
    # Copies that the task has not changed are removed after it, or they would be sent back as new files.
    how = "tidy" if job.get("keep_changed") and not saved else "leave"
    command = [*PROLOGUE, how, job["stdin"], *words, "--", *job["command"]]
    return {"inputs": sent, "command": command, "stdin": "", "env": {"TAKE_INPUTS": _TAKE_INPUTS}}


def check_without_folder(task: Description, job: Fields, makers: Makers) -> None:
    """As from a browser. Nothing can then pass between nodes."""
    for each in job["inputs"]:
        if maker := makers.of(each["source"]):
            reason = f"node {maker} makes {each['source']}, which can pass only through a folder to run in. Give one"
            raise task.refusal(_named_by(task), reason)
    if any("executable" not in each for each in job["inputs"]):
        task.warn(_named_by(task), "with no folder to run in, nothing that a parent makes reaches this job")


def _named_by(task: Description) -> str:
    return next(filter(task.text, _NAMING_INPUTS))
