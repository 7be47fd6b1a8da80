"""Finding the console: the environment, else what `grid login` saved, else the one started on this machine."""

import os
from pathlib import Path

import msgspec
import platformdirs

from gridconsole.client.addresses import split_addresses

LOCAL_LOGIN_FILE = "local-login.json"


class Login(msgspec.Struct):
    url: str
    token: str
    ca_file: str | None = None
    other_urls: list[str] = []  # Of the same console.

    @property
    def urls(self) -> list[str]:
        return [self.url, *self.other_urls]

    @classmethod
    def read(cls, path: Path) -> "Login | None":
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError):
            return None

    def write(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.chmod(0o600)
        path.write_bytes(msgspec.json.encode(self))


def saved_login_path() -> Path:
    return platformdirs.user_config_path("gridconsole") / "login.json"


def data_dir_path() -> Path:
    chosen = os.environ.get("GRIDCONSOLE_DATA_DIR")
    return Path(chosen or platformdirs.user_data_dir("gridconsole")).expanduser().resolve()


def find_login(url: str | None = None, token: str | None = None, ca_file: str | None = None) -> Login | None:
    """A saved token is only ever sent to the console that it was saved for."""
    urls = split_addresses(url or os.environ.get("GRID_URL", ""))
    token = (token or os.environ.get("GRID_TOKEN", "")).strip()
    ca_file = ca_file or os.environ.get("GRID_CA_FILE")
    for path in (saved_login_path(), data_dir_path() / LOCAL_LOGIN_FILE):
        if (saved := Login.read(path)) and set(urls) <= set(saved.urls):
            urls, token, ca_file = urls or saved.urls, token or saved.token, ca_file or saved.ca_file
            break
    return Login(urls[0], token, ca_file, urls[1:]) if urls else None
