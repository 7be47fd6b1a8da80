"""A job's folder, its files of output, and its variables."""

import posixpath
import re

from gridconsole.formats.jobfiles.batch import Draft, short_path, split_outside_quotes
from gridconsole.formats.jobfiles.getopt import Option
from gridconsole.formats.jobfiles.pbs.directives import unquoted
from gridconsole.formats.jobfiles.reading import Surroundings
from gridconsole.formats.placeholders import escaped, placeholder
from gridconsole.formats.text import shown

SERVER = "gridconsole"
_IN_A_PATH = re.compile(r"(\^array_index\^|\$\{\w+\}|\$\w+|^~(?=/|$))")
_PRO_SUFFIXES = {"o": ".OU", "e": ".ER"}
_MOST_HIDDEN = 0o077


def read_variables(draft: Draft, lists: list[Option]) -> None:
    """Comes before all else that exports, which then takes precedence."""
    given = draft.surroundings.env
    if "V" in draft.options:
        draft.export({name: value for name, value in given.items() if not name.startswith("PBS_")})
    for option in lists:
        for item in split_outside_quotes(option.value):
            name, has_value, value = unquoted(item.strip()).partition("=")
            if len(name.split()) != 1:
                raise option.refusal(f"{shown(item)} is not NAME or NAME=VALUE")
            if has_value or name in given:
                draft.export({name: unquoted(value) if has_value else given[name]})
            else:
                draft.warn(option, f"{shown(name)} is not among the variables that can be carried, so it is left out")


def describe_job(draft: Draft) -> None:
    around = draft.surroundings
    origin = {name: around.env.get(name) for name in ("LANG", "MAIL", "PATH", "SHELL", "TZ")}
    origin |= {"HOME": _home(around), "LOGNAME": around.user, "HOST": around.host, "QUEUE": draft.job.get("queue")}
    draft.export({f"PBS_O_{name}": value for name, value in origin.items() if value})
    draft.export({"PBS_JOBNAME": draft.job["name"], "PBS_SERVER": SERVER})
    option = draft.options.get("w") or draft.options.get("d")
    draft.env["PBS_O_WORKDIR"] = escaped(draft.absolute(option) if option else around.folder) or placeholder("scratch")
    job, task = placeholder("job"), placeholder("task")
    draft.env["PBS_JOBID"] = f"{job}[{task}].{SERVER}" if draft.runs else f"{job}.{SERVER}"
    if draft.runs:
        draft.env |= {"PBS_ARRAYID": task, "PBS_ARRAY_INDEX": task, "PBS_ARRAY_ID": f"{job}[].{SERVER}"}
    if "t" in draft.options:
        draft.env["PBS_JOBNAME"] += f"-{task}"


def read_folder(draft: Draft, sandbox: Option | None, wd: Option | None) -> None:
    if sandbox and sandbox.value.upper() not in ("HOME", "PRIVATE"):
        raise sandbox.refusal("must be HOME or PRIVATE")
    home = _home(draft.surroundings)
    if option := draft.options.get("d"):
        draft.job["cwd"] = draft.env["PBS_O_INITDIR"] = escaped(draft.absolute(option))
    elif sandbox and sandbox.value.upper() == "PRIVATE":
        pass  # A job that names no folder runs in scratch.
    elif home and draft.surroundings.folder and not wd:
        draft.job |= {"cwd": escaped(home), "cwd_fallback": True}
    else:
        draft.run_in_submit_folder()


def read_output(draft: Draft, *, is_pro: bool) -> None:
    join = draft.text("j") or "n"
    if join not in ("oe", "eo", "n"):
        raise draft.options["j"].refusal("must be oe, eo or n")
    paths = {stream: _path(draft, stream, is_pro) for stream in ("oe" if join == "n" else join[0])}
    if join != "n" and (unused := draft.options.get(join[1])) and unused.value != draft.text(join[0]):
        draft.ignore(unused, f"-j {join} joins the two streams, as in PBS")
    draft.job |= {"stdout": paths.get("o") or paths["e"], "stderr": paths.get("e") or paths["o"]}
    if draft.surroundings.folder:
        draft.job["results_to"] = escaped(draft.surroundings.folder)
    if (keep := draft.options.get("k")) and not set(keep.value) & set("dn"):
        draft.ignore(keep, "output is written as it comes, where it would be without -k")


def read_umask(draft: Draft, option: Option, *, is_pro: bool) -> None:
    """Torque takes one without a leading 0 for decimal."""
    is_octal = is_pro or option.value.startswith("0")
    if not re.fullmatch("[0-7]{1,4}" if is_octal else "[0-9]{1,3}", option.value):
        raise option.refusal(f"{shown(option.value)} is not a umask, such as 022")
    draft.job["umask"] = int(option.value, 8 if is_octal else 10) & _MOST_HIDDEN


def _home(around: Surroundings) -> str:
    """HOME is not carried, so it is looked up, if this is the submitter's own machine."""
    home = around.env.get("HOME") or (posixpath.expanduser(f"~{around.user}") if around.host and around.user else "")
    return home if home.startswith("/") else ""


def _path(draft: Draft, stream: str, is_pro: bool) -> str:
    index = (("-" if "t" in draft.options else ".") + placeholder("task")) if draft.runs else ""
    default = f"{escaped(draft.job['name'].replace('/', '_'))}.{stream}{placeholder('job')}{index}"
    if not (option := draft.options.get(stream)) or not option.value:
        return default
    path = re.sub(r"^[\w.-]+:", "", option.parsed(short_path))
    if path != option.value and not path.startswith(("/", "$", "~")):  # After a host's name, it starts from home.
        path = f"~/{path}"
    written = _expanded(draft, option, path)
    if path.endswith("/") or draft.surroundings.files.kind_of(written) == "folder":
        return posixpath.join(written, draft.env["PBS_JOBID"] + _PRO_SUFFIXES[stream] if is_pro else default)
    return written + index if "t" in draft.options and written != "/dev/null" else written


def _expanded(draft: Draft, option: Option, path: str) -> str:
    """Torque fills in the job's variables, and PBS Pro the index."""
    known = {"USER": placeholder("user"), **draft.env, "^array_index^": draft.env.get("PBS_ARRAY_INDEX", "")}
    known |= dict.fromkeys(("HOME", "~"), known.get("PBS_O_HOME", ""))
    pieces = _IN_A_PATH.split(path)
    if unknown := [each for each in pieces[1::2] if not known.get(each.strip("${}"))]:
        raise option.refusal(f"{shown(unknown[0])} has no value when the job is submitted")
    return "".join(known[each.strip("${}")] if place % 2 else escaped(each) for place, each in enumerate(pieces))
