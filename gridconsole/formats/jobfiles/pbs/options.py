"""Every option of Torque's and PBS Pro's qsub, and whether it is understood, ignored or refused."""

from gridconsole.formats.jobfiles.batch import grouped
from gridconsole.formats.jobfiles.getopt import Grammar

UNDERSTOOD = frozenset("aACdeFhjJklmnNopPqrStvVwWz")
IGNORED = grouped(
    {
        "b": "there is no waiting for the console to answer",
        "c": "a job is checkpointed only through files that it declares",
        "f": "an attempt ends when one of its nodes is lost, and qsub leaves nothing in the background",
        "K": "a job that is ended has five seconds between SIGTERM and SIGKILL",
        "M": "mail goes to your account's address",
        "R": "files of output are kept",
    }
)
REFUSED = grouped(
    {
        "D": "a job cannot change its root folder",
        "G I x X": "interactive jobs are not supported",
        "L": "NUMA requests are not supported. Use -l nodes=N:ppn=N",
        "T": "prologues and epilogues are not run. Call them from the script",
        "u": "a job runs as the account of the user who submits it",
    }
)

# Of -W.
UNDERSTOOD_ATTRIBUTES = frozenset({"block", "depend", "max_run_subjobs", "sandbox", "umask"})
REFUSED_ATTRIBUTES = grouped(
    {
        "stagein stageout": "files are not staged this way. Copy them in the script",
        "interactive forward_x11_port pwd": "interactive jobs are not supported",
        "create_resv_from_job": "a job cannot make a booking",
    }
)

_LETTERS = {name: name for name in (*UNDERSTOOD, *IGNORED, *REFUSED)}
_FLAGS = frozenset({*"fGhInVxXz", "version", "help"})
GRAMMAR = Grammar(
    "qsub", _LETTERS, flags=_FLAGS, valued=frozenset(_LETTERS) - _FLAGS, long_names=frozenset({"version", "help"})
)
