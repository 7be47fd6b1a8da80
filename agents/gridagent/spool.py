"""The folders that hold claims: journals where only the agent can look, scratch where jobs can."""

import os
import secrets

from gridagent.config import Config
from gridagent.durable import remembered
from gridagent.platforms import host
from gridagent.runner.rsh import program


class Spool:
    def __init__(self, config: Config) -> None:
        self.claims = config.state_dir / "claims"
        self.claims.mkdir(exist_ok=True)
        self.id = remembered(self.claims / "id", secrets.token_hex(8))
        self.scratch = config.scratch_dir / f"gridagent-{self.id}"
        self.cache = (config.cache_dir or config.scratch_dir) / f"gridcache-{self.id}"
        self.images = (config.cache_dir or config.scratch_dir) / f"gridimages-{self.id}"

    def claim_ids(self) -> list[int]:
        return [int(entry.name) for entry in self.claims.iterdir() if entry.name.isdigit()]

    def prepare_scratch(self) -> None:
        """Done before each claim, since temporary folders get cleaned and anyone may create names in them."""
        host.make_common_folder(self.scratch)

    def remove_scratch(self) -> None:
        """Unless a claim is still using it."""
        if not self.scratch.is_symlink() and os.listdir(self.scratch) == [program.NAME]:
            (self.scratch / program.NAME).unlink()
        self.scratch.rmdir()
