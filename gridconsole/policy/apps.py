from django.apps import AppConfig


class PolicyConfig(AppConfig):
    name = "gridconsole.policy"

    def ready(self) -> None:
        from gridconsole.policy import allocations, booking_services  # noqa: F401  They listen for signals.
