"""The folder that holds one console's state. Only the console's own account can read what is in it."""

import hashlib
import os
import re
import secrets
import tempfile
from pathlib import Path

from gridconsole.client.settings import LOCAL_LOGIN_FILE, data_dir_path

_PLAIN_SOCKET_PATH = re.compile(rb"[\w./-]{1,100}")  # The system limits its length, and it has to survive in URLs.


def sync_folder(path: Path) -> None:
    """Until then, a power cut could lose the name of a file that is itself on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class DataDir:
    def __init__(self) -> None:
        self.path = data_dir_path()
        self.database = self.path / "db.sqlite3"
        self.config = self.path / "gridconsole.toml"
        self.secret_key_file = self.path / "secret-key"
        self.files = self.path / "files"
        self.agent = self.path / "agent"
        self.demo = self.path / "demo"
        self.local_login = self.path / LOCAL_LOGIN_FILE
        self.public_url = self.path / "public-url"
        self.starting = self.path / "starting"
        self.lock = self.path / "lock"
        self.migration_lock = self.path / "migration-lock"
        self.restore_journal = self.path / "restore-journal"
        self.redis_log = self.path / "redis.log"
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(self.path.iterdir()):
            self.path.chmod(0o700)
        if not self.database.exists():
            self.database.touch(mode=0o600)

    def secret_key(self) -> str:
        path = self.secret_key_file
        if not path.exists():
            # Linked into place whole, so that processes starting together agree on one key.
            with tempfile.NamedTemporaryFile("w", dir=self.path) as draft:
                draft.write(secrets.token_urlsafe(50))
                draft.flush()
                os.fsync(draft.fileno())
                try:
                    os.link(draft.name, path)
                except FileExistsError:
                    return path.read_text()
        return path.read_text()

    @property
    def is_demo(self) -> bool:
        return self._demo_mark.exists()

    def mark_as_demo(self) -> None:
        self.demo.mkdir(mode=0o700, exist_ok=True)
        self._demo_mark.touch()

    @property
    def _demo_mark(self) -> Path:
        """It is for one database, since the same folder may later be pointed at a real one."""
        digest = hashlib.sha256(os.fsencode(os.environ.get("GRIDCONSOLE_DATABASE_URL", ""))).hexdigest()
        return self.demo / f"database-{digest[:16]}"

    @property
    def redis_socket(self) -> Path:
        inside = self.path / "redis.sock"
        if _PLAIN_SOCKET_PATH.fullmatch(bytes(inside)):
            return inside
        name = hashlib.sha256(self.secret_key().encode() + bytes(self.path)).hexdigest()[:24]
        return Path("/tmp") / f"gridconsole-{name}" / "redis.sock"
