"""Reading a job's output with its owner's rights, so that a path which a job names gives away nothing else."""

import os
from urllib.parse import unquote_to_bytes

from gridagent.bridges import programs
from gridagent.bridges.adapter import Adapter, clean
from gridagent.bridges.programs import Failed
from gridconsole.bridge_protocol import MAX_READ_BYTES, Piece, Read

_TIMEOUT_S = 20
# Prints the size on a line, and then the bytes. A pipe or a device is never opened.
_READ = """
[ -e "$1" ] || exit 0
[ -f "$1" ] && [ -r "$1" ] || { echo "$1 is not a plain file that $USER may read." >&2; exit 1; }
size=$(stat -L -c %s -- "$1") && echo "$size" || exit
start=$2
[ "$start" -ge 0 ] || start=$((size > $3 ? size - $3 : 0))
length=$((size - start < $3 ? size - start : $3))
[ "$length" -le 0 ] || exec dd if="$1" bs=64K iflag=skip_bytes,count_bytes skip="$start" count="$length" status=none
"""


def read(adapter: Adapter, wanted: Read) -> Piece:
    path, length = os.fsdecode(unquote_to_bytes(wanted.path)), min(wanted.length, MAX_READ_BYTES)
    try:
        adapter.check_readable(wanted.source)
        if not path.startswith("/") or "\0" in path:
            raise Failed("The scheduler does not say where this output is.")
        command = ["/bin/sh", "-c", _READ, "sh", path, str(wanted.start), str(length)]
        output = programs.run(
            command, _TIMEOUT_S, account=programs.account_named(wanted.account), name="Reading"
        ).stdout
    except Failed as error:
        return Piece(wanted.ticket, problem=clean(str(error), 1000))
    if not output:
        absence = f"There is no file {path} that {wanted.account} can reach on the front end."
        return Piece(wanted.ticket, problem=clean(absence, 1000), is_absent=True)
    size, _, data = output.partition(b"\n")
    return Piece(wanted.ticket, int(size), data[:length])
