"""`grid-rsh`. It is a shell script, because a job's account may be unable to read this Python."""

from pathlib import Path

NAME = "grid-rsh"
FOLDER_VARIABLE = "GRID_RSH_FOLDER"
BELL_FILE = "bell"
COMMAND_FILE = "command"
FIFOS = ("in", "out", "err", "status")  # By stream.

_TEXT = r"""#!/bin/sh
refuse() { printf 'grid-rsh: %s\n' "$1" >&2; exit 255; }
usage='Usage: grid-rsh [-n] NODE COMMAND...'

[ "$1" = -n ] && { exec </dev/null; shift; }
[ $# -ge 2 ] || refuse "$usage"
node=$1
shift
[ "$1" = -n ] && { exec </dev/null; shift; }
case $node in -*) refuse "There is no option $node. $usage" ;; esac

[ -n "$GRID_RSH_FOLDER" ] || refuse 'It works only inside a job that has several nodes.'
call=$(command -p mktemp -d "$GRID_RSH_FOLDER/XXXXXXXX" 2>/dev/null) ||
    refuse "That attempt has ended, or belongs to another account."
printf '%s\n%s\n%s' $$ "$node" "$*" >"$call/command"
command -p mkfifo "$call/in" "$call/out" "$call/err" "$call/status" || exit 255

# Holding both ends of a FIFO for a moment lets one end be opened without waiting for the runner.
exec 9<>"$call/in" 3>"$call/in" 9<>"$call/out" 4<"$call/out" 9<>"$call/err" 5<"$call/err"
exec 9<>"$call/status" 6<"$call/status" 7<&0
echo "${call##*/}" 1<>"$GRID_RSH_FOLDER/bell"
read -r refusal <&6
[ -z "$refusal" ] || refuse "$refusal"
exec 9<&-

PATH=/usr/bin:/bin:$PATH
cat <&7 >&3 2>/dev/null 3>&- 4<&- 5<&- 6<&- 7<&- &
feeder=$!
cat <&4 3>&- 4<&- 5<&- 6<&- 7<&- &
out=$!
cat <&5 >&2 3>&- 4<&- 5<&- 6<&- 7<&- &
err=$!
exec 3>&- 4<&- 5<&- 7<&- </dev/null
trap 'kill $feeder 2>/dev/null' EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

read -r code <&6 || refuse 'The attempt has ended.'
wait $out $err
exit "$code"
"""


def install(folder: Path) -> None:
    """Every account may run it. What it can reach is decided by whose folder it is pointed at."""
    draft = folder / f"{NAME}.new"
    draft.write_text(_TEXT)
    draft.chmod(0o755)
    draft.replace(folder / NAME)
