"""The part of `srun` that finds a step its nodes, cores and GPUs, waiting while other steps have them.

It leaves the step's number in `id` and its nodes' positions in `used`. `share`, `its_cores` and `its_gpus` are by
position.
"""

TEXT = r"""
positions_of() {
    local expanded=() each position
    expand "$1" || refuse "Invalid node list: $1"
    found=' '
    for each in "${expanded[@]}"; do
        for position in "${!names[@]}"; do [[ $each = "${names[position]}" ]] && found+="$position " && continue 2; done
        [[ $2 ]] && refuse "Unable to create step: $each is not one of this job's nodes"
    done
}
positions_of "$unwanted"; shunned=$found
positions_of "$wanted" strictly; required=($found)
others=()
for position in "${!names[@]}"; do
    [[ $found$shunned = *" $position "* ]] || ((position < ${relative:-0})) || others+=("$position")
done

most=$((${#required[@]} + ${#others[@]}))
((most && ${nnodes:-1} <= most)) || refuse "Only allocated $most nodes asked for ${nnodes:-1}"
is_narrowed=$nnodes$wanted$unwanted$relative
[[ $wanted ]] && nnodes=$((${nnodes:-0} > ${#required[@]} ? nnodes : ${#required[@]}))
nnodes=${nnodes:-$most}
if [[ -z $ntasks ]]; then
    if [[ $per_node ]]; then
        ntasks=$((per_node * nnodes))
    elif [[ $is_narrowed && $SLURM_NTASKS ]]; then
        ntasks=$(((SLURM_NTASKS * nnodes + ${#names[@]} - 1) / ${#names[@]}))
    else
        ntasks=${SLURM_NTASKS:-$((${SLURM_NTASKS_PER_NODE:-1} * nnodes))}
    fi
fi
nnodes=$((ntasks < nnodes ? ntasks : nnodes))
[[ $per_node ]] && ((ntasks > per_node * nnodes)) && refuse "$ntasks tasks do not fit $nnodes nodes at $per_node each"
[[ $gpus_in_all ]] && gpus_per_node=$(((gpus_in_all + nnodes - 1) / nnodes))
[[ $gpus_per_task = 0 ]] && gpus_per_task= gpus_per_node=0

# Sets `picked` to $3 free ones of the $2 that a node has. The node's are numbered from $1 in `busy`.
pick() {
    local index left=$3
    picked=
    for ((index = 0; index < $2 && left; index++)); do
        [[ ${busy[$1 + index]} ]] || { picked+=" $index"; left=$((left - 1)); }
    done
    ((left == 0))
}

place() {
    local position count index node_cores
    used=() share=() its_cores=() its_gpus=() taken=
    for position in "${required[@]}" "${others[@]}"; do
        ((${#used[@]} < nnodes)) || break
        count=$((ntasks / nnodes + (${#used[@]} < ntasks % nnodes)))
        if pick $((position * 16384)) "${cpus[position]}" $((overcommit ? 0 : count * per_task)) &&
            node_cores=$picked &&
            pick $((position * 16384 + 8192)) ${#gpus[@]} $((gpus_per_task ? count * gpus_per_task : gpus_per_node))
        then
            used+=("$position") share[position]=$count its_cores[position]=$node_cores its_gpus[position]=$picked
            for index in $node_cores; do taken+=" $((position * 16384 + index))"; done
            for index in $picked; do taken+=" $((position * 16384 + 8192 + index))"; done
        elif [[ $found = *" $position "* ]]; then
            return 1
        fi
    done
    ((${#used[@]} == nnodes))
}

see_what_is_busy() {
    local file pid held index
    busy=()
    for file in "$steps"/*/held; do
        read -r pid held 2>/dev/null <"$file" && kill -0 "$pid" 2>/dev/null || continue
        for index in $held; do busy[index]=1; done
    done
}

busy=()
place || refuse "Unable to create step for job $SLURM_JOB_ID: More processors or GPUs requested than permitted"

# Steps queue for this lock, so only the first in line polls. One inside another would wait for ever.
if [[ -z $overlap$GRID_STEP ]] && command -v flock >/dev/null; then
    exec 8>"$steps/lock"
    flock 8
    until see_what_is_busy; place; do sleep 0.1; done
else
    taken=
fi
read -r id 2>/dev/null <"$steps/next"
# Each node numbers the steps that start from it differently.
id=${id:-$((here * 1000000))}
until mkdir "$steps/$id" 2>/dev/null; do
    [[ -d $steps/$id ]] || refuse "Cannot write in $steps"
    id=$((id + 1))
done
echo $((id + 1)) >"$steps/next"
echo "$$$taken" >"$steps/$id/held"
exec 8>&-
"""
