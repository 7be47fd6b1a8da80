"""`srun` outside a job. Tools such as submitit look for it to learn that they are on Slurm."""

from gridconsole.client.shims.invocation import Refusal


def run(arguments: list[str]) -> int:
    raise Refusal(
        "srun works only inside a job that sbatch submitted. To run a command and follow its output, use "
        "`grid submit --wait -- COMMAND`"
    )
