"""Keeping the demo out of a real console's data."""

import os

import platformdirs
from click import ClickException
from django.db import connection

from gridconsole.datadir import DataDir


def choose_folder() -> None:
    """To be called before Django's settings are read."""
    if not os.environ.get("GRIDCONSOLE_DATA_DIR"):
        os.environ["GRIDCONSOLE_DATA_DIR"] = platformdirs.user_data_dir("gridconsole-demo")
    # Consoles on one Redis are kept apart by their keys, so with a real one's the demo would take its messages.
    os.environ.pop("GRIDCONSOLE_SECRET_KEY", None)
    # A real console's commands would start and stop real machines for the demo's jobs.
    os.environ.pop("GRIDCONSOLE_CONFIG", None)
    os.environ.pop("GRIDCONSOLE_MAIL_URL", None)  # Nor should its visitors send mail in a real one's name.


def claim(data: DataDir) -> None:
    """Marks the folder and the database as the demo's, unless another console has used either."""
    if data.is_demo:
        return
    is_external = bool(os.environ.get("GRIDCONSOLE_DATABASE_URL"))
    is_used = bool(connection.introspection.table_names())
    if is_used and is_external:
        raise ClickException(
            "The database in GRIDCONSOLE_DATABASE_URL is in use, and the demo would add users, nodes and jobs to it. "
            "Unset the variable, or name an empty database."
        )
    if is_used or data.public_url.exists():
        raise ClickException(
            f"{data.path} holds another console's data, and the demo would add users, nodes and jobs to it. "
            "Unset GRIDCONSOLE_DATA_DIR, or name an empty folder."
        )
    data.mark_as_demo()
