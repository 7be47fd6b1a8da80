"""Running a task's command in its job's image. The runtime runs as the job's account, and has no more rights."""

import contextlib
import os
import pwd
import shutil
import signal
from collections.abc import Iterator

import psutil

from gridagent.journal import Container, Setup
from gridagent.runner.identity import CannotStart, Identity
from gridconsole.formats import images

_INSIDE = "GRID_IMAGE"  # Only processes in the container have it.
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
_NAMESPACES = {"user": "--user", "mnt": "--mount", "pid": "--pid", "ipc": "--ipc", "uts": "--uts"}
_PACKAGE_PREFIX = "GRID_PACKAGE_"
# They describe this machine's software, or the submitter's, and the image has its own.
_OF_THE_HOST = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "SHELL", _INSIDE)
# The account may make no cgroup, so the container stays in the claim's. Without subordinate ids, it could unpack few
# images unless their owners are ignored. Podman 4 cannot clean up under a runroot of over 50 characters.
# The arguments are `run`'s, with a gap where the image's id belongs.
_FETCH_THEN_RUN = """
store=$1 shared=$2 image=$3 usual='--log-level=fatal --events-backend=none --cgroup-manager=cgroupfs
    --storage-driver=overlay --storage-opt=ignore_chown_errors=true'
shift 3
id=$(export XDG_RUNTIME_DIR="$shared"
    "$0" $usual --root="$store" image inspect --format='{{.Id}}' "$image" 2>/dev/null ||
    "$0" $usual --root="$store" pull --quiet "$image") </dev/null || exit
for word do
    shift
    [ -n "$word" ] || { word=$id; id=; }
    set -- "$@" "$word"
done
short=$(mktemp -d /tmp/grid-podman.XXXXXXXX) || exit
trap 'rm -rf "$short"' EXIT
"$0" $usual --root="$XDG_RUNTIME_DIR/root" --runroot="$short" --storage-opt="additionalimagestore=$store" run "$@"
"""

Environment = dict[str, str]
Command = tuple[list[str], Environment]


def prepare_store(container: Container, identity: Identity) -> None:
    os.makedirs(store := _store_of(container, identity), 0o700, exist_ok=True)
    os.chown(store, identity.uid, identity.gid)


def _store_of(container: Container, identity: Identity) -> str:
    return os.path.join(container.store, str(identity.uid))


def is_inside(process: psutil.Process) -> bool:
    try:
        return _INSIDE in process.environ()
    except (psutil.Error, OSError):
        return False


def would_die_of(number: int, process: psutil.Process) -> bool:
    """It neither catches nor ignores the signal, and by default that one ends a process."""
    try:
        with open(f"/proc/{process.pid}/status", "rb") as status:
            masks = [int(line.split()[1], 16) for line in status if line.startswith((b"SigIgn", b"SigCgt"))]
    except OSError:
        return True
    is_harmless = signal.Signals(number).name in ("SIGURG", "SIGTSTP", "SIGCONT", "SIGWINCH")
    return not (is_harmless or any(mask >> (number - 1) & 1 for mask in masks))


def wrap(setup: Setup, identity: Identity, argv: list[str], given: Environment, is_terminal: bool = False) -> Command:
    assert setup.container
    container, image = setup.container, setup.work.image
    inner = {name: value for name, value in given.items() if name not in _OF_THE_HOST and not name.startswith("XDG_")}
    packages = [value for name, value in given.items() if name.startswith(_PACKAGE_PREFIX) and setup.packages]
    folders = [*_mounts([setup.scratch, given["PWD"], identity.home], ""), *_mounts(packages, ",readonly")]
    first_on_path = ":".join(f"{each}:{each}/bin" for each in packages)
    run_with = _apptainer if os.path.basename(container.program) == "apptainer" else _podman
    options, settings = run_with(setup, container, _store_of(container, identity), inner, first_on_path)
    path = f"{os.path.dirname(container.program)}:{_SYSTEM_PATH}"
    reference = images.reference_for("apptainer", image) if run_with is _apptainer else ""
    options += ["--tty"] if is_terminal and run_with is _podman else []
    return [*options, *folders, reference, *argv], {**inner, **settings, "PATH": path}


def enter(argv: list[str], variables: Environment) -> Command:
    """For a command that joins the task in its container."""
    if not (nsenter := shutil.which("nsenter", path=_SYSTEM_PATH)):
        raise CannotStart("Entering a container needs nsenter, from util-linux, which this node lacks.")
    for process in filter(is_inside, psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.Error, OSError):
            its_own = [
                option
                for name, option in _NAMESPACES.items()
                if os.readlink(f"/proc/{process.pid}/ns/{name}") != os.readlink(f"/proc/self/ns/{name}")
            ]
            options = [f"--target={process.pid}", "--preserve-credentials", "--root", "--wd", *its_own]
            return [nsenter, *options, "--", *argv], process.environ() | variables
    raise CannotStart("The task's container is not running yet. Its image may still be being fetched.")


def _mounts(folders: list[str | None] | list[str], option: str) -> Iterator[str]:
    """Both programs read this option as a line of CSV."""
    for folder in dict.fromkeys(folders):
        if folder and folder != "/" and os.path.isdir(folder):
            quoted = folder.replace('"', '""')
            yield f'--mount=type=bind,"source={quoted}","destination={quoted}"{option}'


def _apptainer(setup: Setup, container: Container, store: str, inner: Environment, first_on_path: str) -> Command:
    # Without --no-eval it would expand the job's variables as a shell does.
    command = [container.program, "--silent", "exec", "--no-eval", "--no-home", f"--pwd={inner['PWD']}"]
    command += ["--nv"] if container.gpus else []
    command += [] if os.access("/dev/fuse", os.R_OK | os.W_OK) else ["--unsquash"]  # Mounting an image needs FUSE.
    settings = {"APPTAINER_CACHEDIR": f"{store}/apptainer", f"APPTAINERENV_{_INSIDE}": setup.work.image}
    settings |= {"APPTAINERENV_PREPEND_PATH": first_on_path} if first_on_path else {}
    with contextlib.suppress(KeyError):
        pwd.getpwuid(os.getuid())
        return command, settings
    # It refuses a uid that has no name. In a namespace of its own that uid is called root, and gains nothing by it.
    return ["/usr/bin/env", "unshare", "--map-root-user", *command, f"--home={inner['HOME']}"], settings


def _podman(setup: Setup, container: Container, store: str, inner: Environment, first_on_path: str) -> Command:
    """Only images are kept: the state that a killed Podman leaves would stop the next, so each task has its own."""
    shared, own = f"{store}/run-{setup.boot_id[:8]}", f"{setup.scratch}/podman"
    shutil.rmtree(own, ignore_errors=True)
    for folder in (shared, own):
        with contextlib.suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
    options = [
        *("--rm", "--interactive", "--log-driver=none", "--network=host", "--entrypoint="),
        "--user=0",  # Which is the job's account, seen from outside.
        "--security-opt=label=disable",
        f"--shm-size={setup.work.memory_mb}m",
        f"--workdir={inner['PWD']}",
        f"--env={_INSIDE}={setup.work.image}",
        # By name, since anyone can read a command line.
        *(f"--env={name}" for name in inner if not name.endswith("*")),
        *([f"--env-merge=PATH={first_on_path}:${{PATH}}"] if first_on_path else []),
        *(f"--device=nvidia.com/gpu={uuid}" for uuid in container.gpus),
    ]
    fetching = f"{store}/podman", shared, images.reference_for("podman", setup.work.image)
    return ["/bin/sh", "-c", _FETCH_THEN_RUN, container.program, *fetching, *options], {"XDG_RUNTIME_DIR": own}
