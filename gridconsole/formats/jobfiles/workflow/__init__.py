"""Workflow files: a whole graph in TOML, with a `[steps.NAME]` table for each job."""

from gridconsole.formats.jobfiles.workflow.document import looks_like
from gridconsole.formats.jobfiles.workflow.steps import read

__all__ = ["looks_like", "read"]
