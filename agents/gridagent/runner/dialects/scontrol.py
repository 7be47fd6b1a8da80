"""`scontrol`, as far as scripts use it to learn about their job, and the reading of host lists, which `srun` shares."""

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

_BODY = r"""
refuse() { echo "scontrol: error: $1" >&2; exit 1; }
moment() { if [[ $1 ]]; then printf '%(%Y-%m-%dT%H:%M:%S)T' "$1"; else echo Unknown; fi; }
clock() {
    (($1 < 86400)) || printf %d- $(($1 / 86400))
    printf %02d:%02d:%02d $(($1 / 3600 % 24)) $(($1 / 60 % 60)) $(($1 % 60))
}
whole_path() { if [[ $1 = /* ]]; then echo "$1"; else echo "$SLURM_JOB_WORK_DIR/$1"; fi; }

show_job() {
    local began=$SLURM_JOB_START_TIME end=$SLURM_JOB_END_TIME limit=UNLIMITED array= total=0 now each
    . "${BASH_SOURCE%/bin/scontrol}/facts"
    for each in "${cpus[@]}"; do total=$((total + each)); done
    local tasks=${SLURM_NTASKS:-${#names[@]}}
    printf -v now '%(%s)T' -1
    [[ $end ]] && limit=$(clock $((end - began)))
    [[ $SLURM_ARRAY_JOB_ID ]] && array=" ArrayJobId=$SLURM_ARRAY_JOB_ID ArrayTaskId=$SLURM_ARRAY_TASK_ID"
    printf %s "JobId=$SLURM_JOB_ID$array JobName=$SLURM_JOB_NAME"
    printf "$between%s" \
        "UserId=$SLURM_JOB_USER($SLURM_JOB_UID) Account=${SLURM_JOB_ACCOUNT:-(null)}" \
        "JobState=RUNNING Reason=None Restarts=${SLURM_RESTART_COUNT:-0}" \
        "RunTime=$(clock $((now - began))) TimeLimit=$limit" \
        "StartTime=$(moment "$began") EndTime=$(moment "$end")" \
        "Partition=$SLURM_JOB_PARTITION" "NodeList=$SLURM_JOB_NODELIST" "BatchHost=${names[0]}" \
        "NumNodes=${#names[@]} NumCPUs=$total NumTasks=$tasks CPUs/Task=${SLURM_CPUS_PER_TASK:-1}" \
        "Command=${SLURM_JOB_COMMAND:-(null)}" "WorkDir=$SLURM_JOB_WORK_DIR" \
        "StdErr=$(whole_path "${SLURM_JOB_STDERR:-/dev/null}")" "StdOut=$(whole_path "${SLURM_JOB_STDOUT:-/dev/null}")"
    echo
}

words=() expanded=() between='\n   '
for word; do
    case $word in
        -o | --oneliner) between=' ' ;;
        -d | -dd | --details) ;;
        job=* | jobid=*) words+=(job "${word#*=}") ;;
        *) words+=("$word") ;;
    esac
done
set -- "${words[@]}"
case "$1 $2" in
    'show hostname' | 'show hostnames' | 'show hostlist')
        expand "${3:-$SLURM_JOB_NODELIST}" || refuse "Invalid hostlist: $3"
        if [[ $2 = hostlist ]]; then IFS=,; else IFS=$'\n'; fi
        echo "${expanded[*]}" ;;
    'show job' | 'show jobid')
        case ${3:-$SLURM_JOB_ID} in
            "$SLURM_JOB_ID" | "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID") show_job ;;
            *) refuse "Inside a job, only that job can be shown, and not $3" ;;
        esac ;;
    *) refuse "'$*' is not supported. In a gridconsole job it has only 'show' with hostnames, hostlist or job" ;;
esac
"""

TEXT = "#!/bin/bash -p\n" + EXPAND + _BODY
