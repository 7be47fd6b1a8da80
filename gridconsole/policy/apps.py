from django.apps import AppConfig


class PolicyConfig(AppConfig):
    name = "gridconsole.policy"

    def ready(self) -> None:
        from gridconsole.policy import allocations, arriving_nodes  # noqa: F401  They listen.
