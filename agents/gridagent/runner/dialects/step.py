"""What `srun` runs on each node: `step prepare|run|mpi|signal ID`."""

SIGNALS = "signals='HUP INT QUIT TERM USR1 USR2 ALRM URG XCPU'\n"

_BODY = r"""
unset -v $(compgen -e -X '*[[:upper:]]*')  # The job's own could be taken for this script's. The plan has them.
home=${BASH_SOURCE%/step} action=$1 PATH=/usr/bin:/bin:$PATH
. "$home/facts"
dir=$home/steps/$2 node=${names[here]}

if [[ $action = signal ]]; then
    # The agent signals all of a job's processes at once, and a rank should not hear it from srun as well.
    trap '' $signals
    sleep 0.1
    rm "$dir/had-$3" 2>/dev/null && exit
    for pid in $(cat "$dir/pids" 2>/dev/null); do kill -"$3" -- "-$pid" 2>/dev/null; done
    exit 0
fi

if [[ $action = prepare ]]; then
    IFS= read -rd '' plan
    mkdir -p "$dir" && printf %s "$plan" >"$dir/plan" && cat >"$dir/input" || exit
fi
. "$dir/plan"

# Turns a path in the scratch of srun's node into its like on this one.
localise() {
    value=$1
    [[ $from = "$home" ]] && return
    value=${value//"$from_scratch"/"$GRID_SCRATCH"}
    value=${value//"${from%/*}/"/"${home%/*}/"}
}

# Sets `path` from a pattern such as out-%j-%3t, for a rank.
path_of() {
    local field='^([^%]*)%([0-9]?[0-9]?)(.)(.*)$' rest width
    localise "$1"
    path= rest=$value
    [[ $rest = none ]] && rest=/dev/null
    while [[ $rest != *\\* && $rest =~ $field ]]; do
        path+=${BASH_REMATCH[1]} width=$((10#0${BASH_REMATCH[2]})) rest=${BASH_REMATCH[4]}
        case ${BASH_REMATCH[3]} in
            t) value=$2 ;;
            n) value=$node_id ;;
            s) value=$id ;;
            j) value=$job_id ;;
            A) value=$array_job ;;
            a) value=$array_task ;;
            J) value=$job_id.$id ;;
            N) value=$node ;;
            u) value=$USER ;;
            x) value=$job_name ;;
            %) value=% ;;
            *) value=%${BASH_REMATCH[2]}${BASH_REMATCH[3]} ;;
        esac
        while [[ $value != *[!0-9]* && ${#value} -lt $width ]]; do value=0$value; done
        path+=$value
    done
    path+=${rest//\\/}
}

localise "$folder"
cd "$value" 2>/dev/null || { echo "srun: error: $node: Cannot enter $value" >&2; exit 1; }

if [[ $action = prepare ]]; then
    # Every node does this before any rank starts, so ranks can share a file.
    for rank in "${ranks[@]}"; do
        for pattern in "$output" "$error"; do
            [[ $pattern ]] || continue
            path_of "$pattern" "$rank"
            if [[ $open_mode = a* ]]; then true >>"$path"; else true >"$path"; fi 2>/dev/null ||
                { echo "srun: error: $node: Cannot write $path" >&2; exit 1; }
        done
    done
    exit 0
fi

add_labels() {
    trap '' $signals
    local last=$((ntasks - 1)) line
    while IFS= read -r line || [[ $line ]]; do printf "%${#last}d: %s\n" "$1" "$line"; done
}

is_this_nodes() {
    case $1 in
        GRID_STEP) return 1 ;;
        GRID_* | SLURMD_NODENAME | SLURM_CPUS_ON_NODE | *_backing_directory | SHELLOPTS | BASHOPTS) return 0 ;;
        CUDA_VISIBLE_DEVICES) [[ $from != "$home" ]] ;;
        OMPI_* | PMIX_* | PMI_* | PRTE_* | HYDRA_* | HYDI_* | MPI_* | MPIR_*) [[ $launcher ]] ;;
        *) return 1 ;;
    esac
}

become_rank() {
    local local_id=$1 rank=${ranks[$1]} settings=() stale=() mine=() each IFS=$IFS
    if [[ $input = all ]]; then
        exec <"$dir/input"
    elif [[ $input = *[!0-9]* ]]; then
        path_of "$input" "$rank"
        exec <"$path" || exit 1
    elif [[ $input != "$rank" ]]; then
        exec </dev/null
    fi

    for each in $(compgen -e); do is_this_nodes "$each" || stale+=("$each"); done
    for each in "${variables[@]}"; do is_this_nodes "${each%%=*}" || { localise "$each"; settings+=("$value"); }; done
    IFS=,
    settings+=("PWD=$PWD" SLURM_{PROCID=$rank,LOCALID=$local_id,NODEID=$node_id} "SLURM_GTIDS=${ranks[*]}")
    if [[ $gpus_per_task$gpus_per_node ]]; then
        [[ $gpus_per_task ]] && step_gpus=("${step_gpus[@]:local_id * gpus_per_task:gpus_per_task}")
        for each in "${step_gpus[@]}"; do mine+=("${gpus[each]}"); done
        settings+=("CUDA_VISIBLE_DEVICES=${mine[*]}" "SLURM_STEP_GPUS=${step_gpus[*]}")
    fi
    mine=()
    if [[ $bind && ${#cores[@]} -gt 0 && ${#step_cores[@]} -gt 0 ]] && command -v taskset >/dev/null; then
        for each in "${step_cores[@]:local_id * per_task:per_task}"; do mine+=("${cores[each % ${#cores[@]}]}"); done
        taskset -cp "${mine[*]}" "$BASHPID" >/dev/null
    fi

    # Not through env(1), which would show the values to anyone who lists processes.
    _grid_settings=("${settings[@]}" "SLURM_TASK_PID=$BASHPID")
    set -- "${command[@]}"
    localise "$job_path"
    PATH=$value  # To find the program by, even if --export leaves it out.
    export -n "${stale[@]}"
    for _grid_each in "${_grid_settings[@]}"; do
        if [[ $_grid_each = BASH_FUNC_*%%='() {'* ]]; then
            _grid_name=${_grid_each%%\%\%=*}
            eval "function ${_grid_name#BASH_FUNC_} ${_grid_each#*=}" && export -f "${_grid_name#BASH_FUNC_}"
        else
            unset -v "${_grid_each%%=*}" && export "$_grid_each"
        fi
    done 2>/dev/null
    [[ $1 = */* ]] || builtin type -P -- "$1" >/dev/null || [[ ! -f $1 ]] || set -- "./$@"  # As Slurm looks here too.
    [[ -e $1 ]] || builtin type -P -- "$1" >/dev/null ||
        { echo "srun: error: execve(): $1: No such file or directory" >&2; exit 2; }
    exec -- "$@"
}

wait_for() { until woken=; wait "$1" 2>/dev/null; code=$?; [[ -z $woken ]]; do :; done; }

redirect() {
    if [[ $output ]]; then path_of "$output" "$1"; exec >>"$path" 2>&1; fi
    if [[ $error ]]; then path_of "$error" "$1"; exec 2>>"$path"; fi
}

end_the_step() {
    for position in "${used[@]}"; do
        if ((position == here)); then
            "$home/step" signal "$id" KILL
        else
            "$GRID_RSH" -n "${names[position]}" '"$GRID_DIALECT_FOLDER/step"' signal "$id" KILL
        fi &
    done
    wait
}

look_after() {
    local rank=${ranks[$1]} pipe=$dir/pipe-$1 pid
    trap woken=1 $signals
    exec 3>&2 4<&0
    redirect "$rank"
    if [[ $label ]]; then
        mkfifo "$pipe.1" "$pipe.2"
        add_labels "$rank" <"$pipe.1" &
        add_labels "$rank" <"$pipe.2" >&2 &
        exec >"$pipe.1" 2>"$pipe.2"
    fi
    set -m
    become_rank "$1" <&4 3>&- 4<&- &
    pid=$!
    set +m
    exec >/dev/null 2>&1 </dev/null 4<&-
    echo $pid >>"$dir/pids"
    wait_for $pid
    kill -KILL -- -$pid  # As in Slurm, what a rank leaves running ends with it.
    until woken=; wait; [[ -z $woken ]]; do :; done
    if ((code)); then
        [[ $quiet ]] || echo "srun: error: $node: task $rank: Exited with exit code $code" >&3
        [[ $kill_on_bad_exit ]] && mkdir "$dir/ending" && end_the_step
    fi
    exit $code
}

if [[ $action = mpi ]]; then
    # mpirun signals a rank's process group, so the rank stays in this one.
    local_id=$((${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-$PMI_RANK}} - ranks[0]))
    ((local_id >= 0 && local_id < ${#ranks[@]})) || { echo "srun: error: mpirun misplaced a rank" >&2; exit 1; }
    redirect "${ranks[local_id]}"
    [[ $label ]] && exec > >(add_labels "${ranks[local_id]}") 2> >(add_labels "${ranks[local_id]}" >&2)
    echo $$ >>"$dir/pids"
    become_rank "$local_id"
fi

for signal in $signals; do trap "woken=1; : >\"\$dir/had-$signal\"" "$signal"; done
pids=() worst=0
set -m
for local_id in "${!ranks[@]}"; do
    look_after "$local_id" &
    pids+=($!)
done
set +m
exec </dev/null
for pid in "${pids[@]}"; do
    wait_for "$pid"
    worst=$((code > worst ? code : worst))
done
[[ $from = "$home" ]] || rm -rf "$dir"
exit $worst
"""

TEXT = "#!/bin/bash -p\n" + SIGNALS + _BODY
