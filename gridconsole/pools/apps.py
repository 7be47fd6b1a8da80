from django.apps import AppConfig


class PoolsConfig(AppConfig):
    name = "gridconsole.pools"

    def ready(self) -> None:
        from gridconsole.pools import inbox  # noqa: F401  It listens for role changes.
