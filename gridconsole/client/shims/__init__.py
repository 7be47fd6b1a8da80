"""Stand-ins for the commands of Slurm, PBS and HTCondor. Each is a module here, with `run(arguments) -> exit code`."""

import signal
import sys
from importlib import import_module

from gridconsole.client.errors import GridError
from gridconsole.client.shims.invocation import Refusal, complain
from gridconsole.client.start_up import trim_start_and_exit
from gridconsole.formats.jobfiles.reading import JobFileError

NAMES = (
    *("sbatch", "squeue", "scancel", "sacct", "srun"),
    *("qsub", "qstat", "qdel"),
    *("condor_submit", "condor_q", "condor_rm"),
)


def run(name: str, arguments: list[str]) -> int:
    try:
        code: int = import_module(f"{__name__}.{name}").run(arguments)
    except (Refusal, GridError, JobFileError) as error:
        complain(name, str(error))
        return error.code if isinstance(error, Refusal) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        sys.stdout = None  # Python would try to flush it again, and say so.
        return 128 + getattr(signal, "SIGPIPE", 13)
    return code


def main(name: str) -> None:
    trim_start_and_exit()
    sys.exit(run(name, sys.argv[1:]))
