"""The part of `srun` that reads its command line. It leaves the command in "$@"."""

TEXT = r"""
ntasks= nnodes= per_node= per_task=${SRUN_CPUS_PER_TASK:-${SLURM_CPUS_PER_TASK:-1}}
gpus_per_task=${SLURM_GPUS_PER_TASK##*:} gpus_per_node= gpus_in_all= wanted= unwanted= relative= cyclic=
label=$SLURM_LABELIO output= error= input=all open_mode=${SLURM_OPEN_MODE:-t} folder=$PWD name= quiet=
exports=${SLURM_EXPORT_ENV:-ALL} bind= mpi=$SLURM_MPI_TYPE overlap=$SLURM_OVERLAP overcommit= limit_s=
kill_on_bad_exit=${SLURM_KILL_BAD_EXIT#0}

count() {
    [[ $3 =~ ^[0-9]{1,6}$ ]] && ((10#$3 >= ${4:-1})) || refuse "Invalid numeric value \"$3\" for $2."
    printf -v "$1" %d $((10#$3))
}

read_time() {
    [[ $1 =~ ^(([0-9]{1,4})-)?([0-9]{1,7})(:([0-9]{1,7}))?(:([0-9]{1,7}))?$ ]] || refuse 'Invalid --time specification'
    local days=${BASH_REMATCH[2]} a=$((10#${BASH_REMATCH[3]})) b=$((10#0${BASH_REMATCH[5]})) c=${BASH_REMATCH[7]}
    if [[ $days$c ]]; then limit_s=$(((10#0$days * 24 + a) * 3600 + b * 60 + 10#0$c)); else limit_s=$((a * 60 + b)); fi
}

take() {
    case $1 in
        -n | --ntasks) count ntasks --ntasks "$2" ;;
        -N | --nodes) count nnodes --nodes "${2%-*}" ;;
        -c | --cpus-per-task) count per_task --cpus-per-task "$2" ;;
        --ntasks-per-node | --tasks-per-node) count per_node "$1" "$2" ;;
        --gpus-per-task) count gpus_per_task "$1" "${2##*:}" 0 ;;
        --gpus-per-node) count gpus_per_node "$1" "${2##*:}" 0 ;;
        -G | --gpus) count gpus_in_all --gpus "${2##*:}" 0 ;;
        --gres)
            case $2 in
                none) gpus_per_node=0 ;;
                gpu:[0-9]* | gpu:*:*) count gpus_per_node "$1" "${2##*:}" 0 ;;
                gpu | gpu:*) gpus_per_node=1 ;;
                *) refuse "--gres=$2 is not supported: a step can ask only for gpu" ;;
            esac ;;
        -w | --nodelist) wanted=$2 ;;
        -x | --exclude) unwanted=$2 ;;
        -r | --relative) count relative --relative "$2" 0 ;;
        -m | --distribution)
            case ${2%%[:,]*} in
                block | '*') cyclic= ;;
                cyclic) cyclic=1 ;;
                *) refuse "--distribution=$2 is not supported: use block or cyclic" ;;
            esac ;;
        -o | --output) output=$2 ;;
        -e | --error) error=$2 ;;
        -i | --input) input=$2 ;;
        --open-mode) [[ $2 = [at]* ]] && open_mode=$2 || refuse "Invalid --open-mode specification" ;;
        -D | --chdir) [[ $2 = /* ]] && folder=$2 || folder=$PWD/$2 ;;
        -J | --job-name) name=$2 ;;
        -t | --time) read_time "$2" ;;
        --export) exports=$2 ;;
        --mpi) mpi=$2 ;;
        --jobid) [[ $2 = "$SLURM_JOB_ID" ]] || refuse "--jobid=$2 is not this job, and a step can run in no other" ;;
        --cpu-bind | --cpu_bind)
            case ,$2, in
                *_cpu:* | *_ldom:*) refuse "$1=$2 is not supported: the node chooses a job's cores" ;;
                *,core,* | *,cores,* | *,thread,* | *,threads,* | *,rank,*) bind=1 ;;
                *,no,* | *,none,*) bind= ;;
                *,v, | *,verbose, | *,q, | *,quiet,) ;;
                *) warn "$1=$2 is ignored: ranks are held to the job's cores" ;;
            esac ;;
        -l | --label) label=1 ;;
        -Q | --quiet) quiet=1 ;;
        -K | --kill-on-bad-exit) kill_on_bad_exit=${2:-1}; kill_on_bad_exit=${kill_on_bad_exit#0} ;;
        -s | --oversubscribe | --overlap) overlap=1 ;;
        -O | --overcommit) overcommit=1 overlap=1 ;;
        # A step always takes exactly its own cores, output is never held back, and memory is limited for the whole job.
        --exclusive | --exact | -u | --unbuffered | -v | --verbose | --mem | --mem-per-cpu | --mem-per-gpu) ;;
        # As in Slurm, these matter only when srun makes an allocation.
        -p | --partition | -A | --account | -q | --qos | --comment | --wckey | --reservation) ;;
        -W | --wait | --hint | --threads-per-core | --ntasks-per-core | --ntasks-per-socket | --mem-bind | \
            --gpu-bind | --cpu-freq | --gpu-freq | --cpus-per-gpu | --gres-flags | -C | --constraint | -k | --no-kill)
            warn "$1 is ignored" ;;
        -V | --version) echo "gridconsole's srun"; exit ;;
        -h | --help | --usage)
            echo 'Usage: srun [OPTIONS] PROGRAM [ARGUMENTS]. See gridconsole docs/shims.md'; exit ;;
        *) refuse "$1 is not supported by gridconsole's srun" ;;
    esac
}

valueless=' --label --quiet --kill-on-bad-exit --oversubscribe --overlap --overcommit --exclusive --exact --unbuffered
    --verbose --no-kill --version --help --usage --pty --multi-prog '
while [[ $1 = -?* ]]; do
    word=$1
    shift
    case $word in
        --) break ;;
        --*=*) take "${word%%=*}" "${word#*=}" ;;
        --*)
            [[ $valueless = *[[:space:]]"$word"[[:space:]]* ]] && { take "$word"; continue; }
            take "$word" "$1"
            shift ;;
        -[lQsOuvkVh]?*) take "${word:0:2}"; set -- "-${word:2}" "$@" ;;
        -[lQsOuvkVhK]) take "$word" ;;
        -?) take "$word" "$1"; shift ;;
        *) take "${word:0:2}" "${word:2}" ;;
    esac
done
(($#)) || refuse 'No command given to execute.'
for word; do
    [[ $word = : && $* = *' : -'* ]] && refuse 'Heterogeneous steps, joined by ":", are not supported'
done
[[ $per_task$gpus_per_task$SLURM_NTASKS$SLURM_NTASKS_PER_NODE != *[!0-9]* && $per_task -gt 0 ]] ||
    refuse 'SLURM_NTASKS, SLURM_NTASKS_PER_NODE, SLURM_CPUS_PER_TASK and SLURM_GPUS_PER_TASK must be numbers'
"""
