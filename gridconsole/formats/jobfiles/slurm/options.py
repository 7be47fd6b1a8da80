"""Every option of sbatch, and whether it is understood, ignored or refused."""

from gridconsole.formats.jobfiles.batch import grouped
from gridconsole.formats.jobfiles.getopt import Grammar

UNDERSTOOD = frozenset(
    """account array begin chdir constraint cpus-per-gpu cpus-per-task deadline dependency error exclude exclusive
    export export-file gpus gpus-per-node gpus-per-task gres hold ignore-pbs input job-name kill-on-invalid-dep licenses
    mail-type mem mem-per-cpu mem-per-gpu mincpus nice no-requeue nodefile nodelist nodes ntasks ntasks-per-gpu
    ntasks-per-node open-mode output overcommit partition prefer requeue signal time tmp use-min-nodes wait-all-nodes
    wrap""".split()  # noqa: SIM905
)
# They say how sbatch itself behaves, and nothing about the job.
FOR_THE_COMMAND = frozenset({"help", "parsable", "quiet", "test-only", "usage", "verbose", "version", "wait"})
IGNORED = grouped(
    {
        "qos": "there are no QOS levels. A queue, chosen with --partition, sets the limits",
        "reservation": "a job uses the bookings that it qualifies for without naming them",
        "mail-user": "mail goes to your account's address",
        "comment wckey mcs-label extra": "it is not recorded",
        "clusters cluster-constraint": "the job goes to a pool of this console",
        "priority": "use --nice to order your own jobs",
        "time-min": "the job is given its whole --time",
        "cores-per-socket sockets-per-node threads-per-core extra-node-info ntasks-per-core ntasks-per-socket hint "
        "core-spec thread-spec": "cores are counted without regard to sockets and threads",
        "distribution mem-bind gpu-bind gres-flags tres-bind": "tasks are held to the job's cores and GPUs, no closer",
        "contiguous switches spread-job network segment consolidate-segments spread-segments": (
            "nodes are chosen without regard to the network"
        ),
        "cpu-freq gpu-freq power reboot delay-boot": "a job cannot change a node's settings",
        "oversubscribe": "jobs never share a core",
        "no-kill": "an attempt ends when one of its nodes is lost",
        "acctg-freq profile": "usage is sampled alike for all jobs",
        "propagate": "the job has the node's resource limits",
        "get-user-env": "no login environment is loaded. Start the script with `#!/bin/bash -l` for that",
        "oom-kill-step": "a job that passes its memory limit is ended whole",
        "stepmgr resv-ports": "srun needs no such setting here",
    }
)
REFUSED = grouped(
    {
        "uid gid": "a job runs as the account of the user who submits it",
        "container container-id": "OCI bundles are not run. Name an image with `grid submit --image`",
        "bb bbf": "there are no burst buffers. Copy the files in the script",
        "batch": "the first node cannot be chosen apart from the rest. Use --constraint",
        "gpus-per-socket": "sockets are not counted. Use --gpus-per-node",
        "tres-per-task": "use --cpus-per-task, --gpus-per-task or --licenses",
    }
)
ALIASES = {"tasks-per-node": "ntasks-per-node", "workdir": "chdir", "cluster": "clusters", "share": "oversubscribe"}

_NAMES = UNDERSTOOD | FOR_THE_COMMAND | {*IGNORED, *REFUSED, *ALIASES}
_FLAGS = (FOR_THE_COMMAND | {"hold", "ignore-pbs", "no-requeue", "requeue", "overcommit", "use-min-nodes"}) | {
    *("contiguous", "spread-job", "consolidate-segments", "spread-segments", "reboot", "oversubscribe", "share"),
    "stepmgr",
}
_OPTIONALLY_VALUED = frozenset(
    {"exclusive", "nice", "no-kill", "propagate", "get-user-env", "oom-kill-step", "resv-ports"}
)
_LETTERS = """a=array A=account b=begin B=extra-node-info c=cpus-per-task C=constraint d=dependency D=chdir e=error
    F=nodefile G=gpus h=help H=hold i=input J=job-name k=no-kill L=licenses m=distribution M=clusters n=ntasks N=nodes
    o=output O=overcommit p=partition q=qos Q=quiet s=oversubscribe S=core-spec t=time v=verbose V=version w=nodelist
    W=wait x=exclude"""

GRAMMAR = Grammar(
    "sbatch",
    letters={each[0]: each[2:] for each in _LETTERS.split()},
    flags=_FLAGS,
    valued=_NAMES - _FLAGS - _OPTIONALLY_VALUED,
    optionally_valued=_OPTIONALLY_VALUED,
    long_names=_NAMES,
)

_NAMED_AS_THEIR_OPTIONS = """account acctg-freq batch clusters constraint container core-spec cpus-per-gpu delay-boot
    distribution error exclusive export get-user-env gpu-bind gpu-freq gpus gpus-per-node gpus-per-task gres gres-flags
    hint ignore-pbs input job-name mem-per-cpu mem-per-gpu network no-kill no-requeue open-mode output overcommit
    partition power profile qos requeue reservation signal spread-job thread-spec threads-per-core tres-bind
    tres-per-task use-min-nodes wait wckey"""
VARIABLES = {f"SBATCH_{name.upper().replace('-', '_')}": name for name in _NAMED_AS_THEIR_OPTIONS.split()} | {
    "SBATCH_ARRAY_INX": "array",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_REQ_SWITCH": "switches",
    "SBATCH_TIMELIMIT": "time",
}
