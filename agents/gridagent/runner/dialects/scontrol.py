"""`scontrol`, as far as scripts use it to learn their nodes, and the reading of host lists, which `srun` shares."""

EXPAND = r"""
# Adds the names in a list such as `a,n[08-10,12]` to the array `expanded`.
expand() {
    local rest=$1 item='^[, ]*(([^][, ]|\[[0-9,-]+\])+)(.*)$'
    while [[ $rest =~ $item ]]; do
        rest=${BASH_REMATCH[3]}
        expand_one "${BASH_REMATCH[1]}" || return
    done
    [[ $rest != *[!,\ ]* ]]
}
expand_one() {
    [[ $1 = *\[* ]] || { expanded+=("$1"); return; }
    local front=${1%%\[*} back=${1#*\]} parts=${1#*\[} part first number name
    parts=${parts%%\]*}
    for part in ${parts//,/ }; do
        [[ $part =~ ^[0-9]{1,9}(-[0-9]{1,9})?$ ]] || return
        first=${part%-*}
        ((10#$first <= 10#${part#*-} && ${#expanded[@]} + 10#${part#*-} - 10#$first < 65536)) || return
        for ((number = 10#$first; number <= 10#${part#*-}; number++)); do
            printf -v name "%s%0${#first}d%s" "$front" "$number" "$back"
            expand_one "$name" || return
        done
    done
}
"""

TEXT = rf"""#!/bin/bash -p
refuse() {{ echo "scontrol: error: $1" >&2; exit 1; }}
{EXPAND}
expanded=()
case "$1 $2" in
    'show hostname' | 'show hostnames' | 'show hostlist') ;;
    *) refuse "'$*' is not supported. In a gridconsole job it has only 'show hostnames' and 'show hostlist'" ;;
esac
expand "${{3:-$SLURM_JOB_NODELIST}}" || refuse "Invalid hostlist: $3"
if [[ $2 = hostlist ]]; then IFS=,; else IFS=$'\n'; fi
echo "${{expanded[*]}}"
"""
