"""Calling the worker."""

import contextlib
import importlib.util
import os
from typing import Any

import msgspec

from gridagent.bridges import programs
from gridagent.bridges.htcondor.ads import RealAd
from gridagent.bridges.programs import Failed
from gridagent.children import module_command
from gridagent.runner.identity import Identity

_TOKEN_LIFE_S = 300


class Bindings:
    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._domain = ""

    def call(self, call: str, account: Identity | None = None, **arguments: Any) -> Any:
        if not importlib.util.find_spec("htcondor2"):
            raise Failed("HTCondor's Python bindings are missing. Install them beside the bridge: pip install htcondor")
        request = {"call": call, "arguments": arguments, "account": account, "token": account and self._token(account)}
        command = module_command("gridagent.bridges.htcondor.worker")
        done = programs.run(command, self.timeout_s, stdin=msgspec.msgpack.encode(request), name="HTCondor")
        answer = msgspec.msgpack.decode(done.stdout)
        if "error" in answer:
            raise Failed(answer["error"])
        return answer["value"]

    def ads(self, call: str, **arguments: Any) -> list[RealAd]:
        return [RealAd(text) for text in self.call(call, **arguments)]

    def _token(self, account: Identity) -> str:
        """A schedd may not be able to tell a local account by itself: newer bindings refuse an older one's way.

        Root can then sign a short-lived token for it. Where it cannot, the account's own credentials are used.
        """
        if os.geteuid() == 0:
            with contextlib.suppress(Failed):
                self._domain = self._domain or self.call("settings", daemon="", names=["UID_DOMAIN"])[0]
                wanted = ["-identity", f"{account.name}@{self._domain}", "-lifetime", str(_TOKEN_LIFE_S)]
                rights = ["-authz", "READ", "-authz", "WRITE"]
                return programs.run(["condor_token_create", *wanted, *rights], self.timeout_s).stdout.decode()
        return ""
