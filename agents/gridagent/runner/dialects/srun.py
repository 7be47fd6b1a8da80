"""`srun` inside a job. It writes a plan for each node, and has `step` carry it out there."""

from gridagent.runner.dialects import scontrol, srun_layout, srun_options, step

_START = r"""#!/bin/bash -p
# Before anything is assigned, since the script may have exported the same names.
_grid_inherited=()
while IFS= read -rd '' _grid_each; do _grid_inherited+=("$_grid_each"); done < <(/usr/bin/env -0)
unset -v $(compgen -e -X '*[[:upper:]]*')

refuse() { echo "srun: error: $1" >&2; exit 1; }
warn() { echo "srun: warning: $1" >&2; }
home=${BASH_SOURCE%/bin/srun} job_path=$PATH PATH=/usr/bin:/bin:$PATH
steps=$home/steps
trap '' USR1 USR2 ALRM XCPU  # A warning of the time limit is for the ranks that run, and leaves a waiting step waiting.
. "$home/facts" || refuse 'It works only inside a job'
"""

_LAUNCH = r"""
dir=$steps/$id
on() {
    local position=$1
    shift
    ((position == here)) && exec "$home/step" "$@"
    trap '' $signals  # They are passed on separately, and would only break the line.
    exec "${GRID_RSH:-grid-rsh}" "${names[position]}" 'exec "$GRID_DIALECT_FOLDER/step"' "$@"
}
pass_on() { for position in "${used[@]}"; do on "$position" signal "$id" "$1" </dev/null & done; }
collect() {
    until woken=; wait "$1" 2>/dev/null; code=$?; [[ -z $woken ]]; do :; done
    worst=$((code > worst ? code : worst))
}
trap 'rm -rf "$dir"; [[ -z $timer ]] || kill -KILL -- -$timer 2>/dev/null' EXIT
timer= worst=0

# An MPI program learns its rank from a PMI server, which only mpirun has.
launcher=
if [[ $mpi != none ]] && ((ntasks > 1)); then
    program=$(cd "$folder" 2>/dev/null; PATH=$job_path type -P -- "$1")
    libraries=$(cd "$folder" 2>/dev/null; ldd "$program" 2>/dev/null)
    if [[ $mpi || $libraries = *libmpi* ]]; then
        [[ $libraries = *libmpich* ]] && flavour=mpich || flavour=openmpi
        launcher=$(PATH=$job_path type -P mpirun) ||
            refuse "$1 needs MPI, and mpirun, which would start its ranks, is not on PATH. Load MPI, or give --mpi=none"
        [[ $libraries = *libmpi* && -x $launcher.$flavour ]] && launcher+=.$flavour  # Debian can have both.
        [[ $cyclic && $nnodes -gt 1 ]] && refuse '--distribution=cyclic is not supported for an MPI program'
    fi
fi

variables=()
case ,$exports, in
    *,[Aa][Ll][Ll],*) variables=("${_grid_inherited[@]}") ;;
    *) for each in "${_grid_inherited[@]}"; do
        [[ $each = SLURM* || $each = GRID_* || ,$exports, = *",${each%%=*},"* ]] && variables+=("$each")
    done ;;
esac
IFS=, read -ra items <<<"$exports"
for each in "${items[@]}"; do [[ $each = *=* ]] && variables+=("$each"); done

step_nodes= step_shares= mpi_hosts= first=0 ranks_of=()
for index in "${!used[@]}"; do
    position=${used[index]}
    step_nodes+=,${names[position]} step_shares+=,${share[position]}
    mpi_hosts+=,${mpi_names[position]}:${share[position]}
    for ((local_id = 0; local_id < share[position]; local_id++)); do
        ranks_of[position]+=" $((cyclic ? index + local_id * nnodes : first++))"
    done
done
variables+=(
    SLURM_{NTASKS,NPROCS,STEP_NUM_TASKS}=$ntasks SLURM_{NNODES,STEP_NUM_NODES}=$nnodes {SLURM_STEPID,GRID_STEP}=$id
    "SLURM_STEP_NODELIST=${step_nodes#,}" SLURM_{,STEP_}TASKS_PER_NODE=${step_shares#,}
    "SLURM_SRUN_COMM_HOST=${names[here]}"
)
# With this, Open MPI gives up if there is no PMI. That is right for several ranks, but a lone one can do without.
((ntasks == 1)) || variables+=("SLURM_STEP_ID=$id")
[[ $per_task$SLURM_CPUS_PER_TASK = 1 ]] || variables+=("SLURM_CPUS_PER_TASK=$per_task")
[[ $name ]] && variables+=("SLURM_JOB_NAME=$name")

# A file can be given to every rank. A pipe cannot, without one rank that does not read holding up the rest.
feed=/dev/null
if [[ $input = all && $ntasks -gt 1 ]]; then
    if [[ -f /dev/stdin ]]; then cat >"$dir/feed"; feed=$dir/feed; else input=0; fi
fi
reader=none
[[ $input = all && $ntasks = 1 ]] && input=0
[[ $input = *[!0-9]* ]] || reader=$input

from=$home from_scratch=$GRID_SCRATCH command=("$@") job_id=$SLURM_JOB_ID job_name=${name:-$SLURM_JOB_NAME}
array_job=${SLURM_ARRAY_JOB_ID:-$job_id} array_task=${SLURM_ARRAY_TASK_ID:-4294967294} pids=()
for node_id in "${!used[@]}"; do
    position=${used[node_id]}
    ranks=(${ranks_of[position]}) step_cores=(${its_cores[position]}) step_gpus=(${its_gpus[position]})
    {
        declare -p id used node_id ranks ntasks step_cores step_gpus per_task gpus_per_task gpus_per_node bind label \
            output error input open_mode folder quiet kill_on_bad_exit launcher variables command from from_scratch \
            job_path job_id job_name array_job array_task
        printf '\0'
        cat "$feed"
    } | on "$position" prepare "$id" &
    pids+=($!)
done
for pid in "${pids[@]}"; do collect "$pid"; done
((worst == 0)) || exit 1

for signal in $signals; do trap "woken=1; pass_on $signal" "$signal"; done
set -m  # Otherwise what starts in the background would ignore SIGINT, and lose its input.
if ((limit_s)); then
    (
        trap '' $signals
        sleep "$limit_s"
        echo "srun: error: *** STEP $job_id.$id CANCELLED DUE TO TIME LIMIT ***" >&2
        pass_on TERM
        sleep 30
        pass_on KILL
    ) </dev/null >/dev/null &
    timer=$!
    disown
fi
pids=()
if [[ $launcher ]]; then
    PATH=$job_path "$launcher" -np "$ntasks" -host "${mpi_hosts#,}" \
        /bin/sh -c 'exec "$GRID_DIALECT_FOLDER/step" mpi "$0"' "$id" &
    pids+=($!)
else
    for position in "${used[@]}"; do
        if [[ "${ranks_of[position]} " = *" $reader "* ]]; then
            on "$position" run "$id" &
        else
            on "$position" run "$id" </dev/null &
        fi
        pids+=($!)
    done
fi
set +m
for pid in "${pids[@]}"; do collect "$pid"; done
exit $worst
"""

TEXT = _START + step.SIGNALS + scontrol.EXPAND + srun_options.TEXT + srun_layout.TEXT + _LAUNCH
