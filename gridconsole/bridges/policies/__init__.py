"""A pool's policy in each scheduler's own terms."""

from gridconsole.bridges.policies import htcondor, slurm
from gridconsole.bridges.policies.review import Translator

POLICIES: dict[str, Translator] = {"htcondor": htcondor, "slurm": slurm}
