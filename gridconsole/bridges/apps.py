from django.apps import AppConfig


class BridgesConfig(AppConfig):
    name = "gridconsole.bridges"

    def ready(self) -> None:
        from gridconsole.bridges.outside import Bridged
        from gridconsole.pools import outside

        outside.providers.append(Bridged)
