"""One call of HTCondor's bindings, in a process of its own.

The bindings may hang, and hold a lock meanwhile, so one schedd that is down would stop every thread. A process can
also drop to a user's account. The request comes on standard input, and the answer goes to standard output.
"""

import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import classad2
import htcondor2
import msgspec

from gridagent.runner.identity import Identity
from gridconsole.formats.text import valid_unicode

_HISTORY_AT_ONCE = 5000  # A schedd gives at most HISTORY_HELPER_MAX_HISTORY, by default 10,000, and no warning.
_ENDED_AT = "(EnteredHistoryTime ?: EnteredCurrentStatus)"


def _texts(ads: Iterable[Any]) -> list[str]:
    """`repr` is the one form that survives a string which is not UTF-8."""
    texts = []
    for ad in ads:
        if "ServerTime" in ad:
            del ad["ServerTime"]
        texts.append(repr(ad))
    return texts


def ads(kind: str, names: list[str]) -> list[str]:
    return _texts(htcondor2.Collector().query(htcondor2.AdType[kind], projection=names))


def jobs(schedd: str, names: list[str]) -> list[str]:
    options = htcondor2.QueryOpts.IncludeClusterAd
    return _texts(htcondor2.Schedd(classad2.ClassAd(schedd)).query(projection=names, opts=options))


def history(schedd: str, names: list[str], since: int, until: int, parts: int = 1, part: int = 0) -> list[str]:
    """An answer that may have been cut short is asked for again in halves."""
    wanted = f"{_ENDED_AT} >= {since} && {_ENDED_AT} <= {until} && (ClusterId + ProcId) % {parts} == {part}"
    source = htcondor2.Schedd(classad2.ClassAd(schedd))
    found = list(source.history(wanted, names, match=_HISTORY_AT_ONCE, since=f"{_ENDED_AT} < {since}"))
    if len(found) < _HISTORY_AT_ONCE:
        return _texts(found)
    return [text for half in (part, part + parts) for text in history(schedd, names, since, until, 2 * parts, half)]


def local_schedd() -> str:
    return repr(htcondor2.Collector().locate(htcondor2.DaemonType.Schedd))


def settings(daemon: str, names: list[str]) -> list[str]:
    known = htcondor2.RemoteParam(classad2.ClassAd(daemon)) if daemon else htcondor2.param
    return [str(known.get(name, "")) for name in names]


def ping(daemon: str, level: str) -> str:
    """Who the daemon takes us for."""
    return str(htcondor2.ping(classad2.ClassAd(daemon), level).get("MyRemoteUserName", ""))


def submit(schedd: str, commands: dict[str, str], count: int, items: list[dict[str, str]]) -> int:
    source, description = htcondor2.Schedd(classad2.ClassAd(schedd)), htcondor2.Submit(commands)
    done = source.submit(description, itemdata=iter(items)) if items else source.submit(description, count=count)
    return int(done.cluster())


def act(schedd: str, action: str, constraint: str, reason: str) -> dict[str, int]:
    source = htcondor2.Schedd(classad2.ClassAd(schedd))
    totals = source.act(htcondor2.JobAction[action], classad2.ExprTree(constraint), reason=(reason, 0))
    return {name: int(totals.get(name, 0)) for name in ("TotalPermissionDenied", "TotalError")}


def drain(startd: str, reason: str) -> None:
    htcondor2.Startd(classad2.ClassAd(startd)).drainJobs(htcondor2.DrainType.Graceful, reason=reason)


def resume(startd: str) -> None:
    htcondor2.Startd(classad2.ClassAd(startd)).cancelDrainJobs()


def set_start(startd: str, master: str, value: str) -> None:
    htcondor2.RemoteParam(classad2.ClassAd(startd))["START"] = value
    htcondor2.send_command(classad2.ClassAd(master), htcondor2.DaemonCommand.Reconfig)


def for_each(each: str, arguments: list[dict[str, Any]]) -> list[str]:
    """What went wrong with each, if anything."""
    return [_attempt(_CALLS[each], own).get("error", "") for own in arguments]


_CALLS: Mapping[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (ads, jobs, history, local_schedd, settings, ping, submit, act, drain, resume, set_start, for_each)
}


def _attempt(call: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return {"value": call(**arguments)}
    except Exception as error:
        return {"error": valid_unicode(str(error)) or type(error).__name__}


def _as_user(request: Mapping[str, Any]) -> dict[str, Any]:
    account = msgspec.convert(request["account"], Identity)
    account.assume()
    os.environ.update(HOME=account.home or "/", USER=account.name, LOGNAME=account.name)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if request["token"]:
            with open(os.open(f"{folder}/token", os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
                file.write(request["token"])
            htcondor2.param["SEC_TOKEN_DIRECTORY"] = folder
        return _attempt(_CALLS[request["call"]], request["arguments"])


def main() -> None:
    warnings.simplefilter("ignore")
    request = msgspec.msgpack.decode(sys.stdin.buffer.read())
    with open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # The bindings print, now and then.
        answer = _as_user(request) if request["account"] else _attempt(_CALLS[request["call"]], request["arguments"])
        answers.write(msgspec.msgpack.encode(answer))


if __name__ == "__main__":
    main()
