"""What tells a task, and its MPI, which nodes it has and how to reach them."""

import os

from gridagent.runner.rsh import program
from gridconsole.protocol import Gang

_HOST_FILE = "hosts"
_HYDRA_HOST_FILE = "hosts.hydra"


def _for_open_mpi(**parameters: str) -> dict[str, str]:
    return {f"OMPI_MCA_{name}": value for name, value in parameters.items()}


# A job's own environment overrides these.
DEFAULTS = {
    "OMP_NUM_THREADS": "1",  # The host file has a rank for each core.
    # Hydra would hand every rank the first node's GPUs and scratch folder.
    "HYDRA_ENV": "none",
    **_for_open_mpi(
        # It would count cores from the machine's first, not from the claim's.
        hwloc_base_binding_policy="none",
        # A node's name is only a label, to be neither looked up nor shortened.
        if_base_do_not_resolve="1",
        orte_keep_fqdn_hostnames="1",
        regx="naive",  # The default way of listing names hangs at an underscore.
        # One node's daemon would pass its own settings on to the next.
        plm_rsh_no_tree_spawn="1",
    ),
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_prte_keep_fqdn_hostnames": "1",
    "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
}


def folder_in(claim_scratch: str) -> str:
    return os.path.join(claim_scratch, "nodes")


def names_for_mpi(gang: Gang) -> list[str]:
    """MPI would itself start the ranks of another node that has this machine's name, so that one gets an alias."""
    machine = os.uname().nodename.lower()
    local = {machine, machine.partition(".")[0], "localhost"}
    return [
        f"{host.name}-node-{position}" if host.name.lower() in local and position != gang.position else host.name
        for position, host in enumerate(gang.hosts)
    ]


def write_files(gang: Gang, folder: str) -> None:
    lines = list(zip(names_for_mpi(gang), (host.cpus for host in gang.hosts), strict=True))
    for name, form in ((_HOST_FILE, "{} slots={}\n"), (_HYDRA_HOST_FILE, "{}:{}\n")):
        with open(os.path.join(folder, name), "wb") as file:
            file.write("".join(form.format(*line) for line in lines).encode())


def variables(gang: Gang, claim_scratch: str, path: str) -> dict[str, str]:
    folder, rsh = folder_in(claim_scratch), os.path.join(os.path.dirname(claim_scratch), program.NAME)
    host_file = os.path.join(folder, _HOST_FILE)
    # Open MPI's daemon on each node looks for the launcher too, where the first node's path leads nowhere.
    rsh_anywhere = f"{rsh} : {program.NAME}"
    return {
        "PATH": f"{path}:{os.path.dirname(rsh)}",
        "GRID_NODES": str(len(gang.hosts)),
        "GRID_NODE_NAMES": " ".join(host.name for host in gang.hosts),
        "GRID_NODE_INDEX": str(gang.position),
        "GRID_HOSTFILE": host_file,
        "GRID_RSH": rsh,
        program.FOLDER_VARIABLE: folder,
        **_for_open_mpi(orte_default_hostfile=host_file, plm_rsh_agent=rsh_anywhere),
        "PRTE_MCA_prte_default_hostfile": host_file,
        "PRTE_MCA_plm_ssh_agent": rsh_anywhere,
        "HYDRA_HOST_FILE": os.path.join(folder, _HYDRA_HOST_FILE),
        "HYDRA_LAUNCHER": "rsh",
        "HYDRA_LAUNCHER_EXEC": rsh,
    }


def remote_defaults(scratch: str) -> dict[str, str]:
    """Open MPI names its shared memory after the machine, so two nodes on one would use each other's."""
    return _for_open_mpi(btl_vader_backing_directory=scratch, btl_sm_backing_directory=scratch)
