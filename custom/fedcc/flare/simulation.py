"""What the server and the sites can find out about the simulator that runs them."""

from pathlib import Path

import psutil

SITES_VARIABLE = "FEDCC_SIMULATED_SITES"
RECORDS_VARIABLE = "FEDCC_SIMULATED_RECORDS"
"""`fedcc simulate` sets both. A provisioned site never reads them."""


def launch_directory(simulator_workspace: Path) -> Path:
    """Where the user typed the command. The simulator's own processes all move into its workspace."""
    for process in psutil.Process().parents():
        if not (directory := Path(process.cwd())).is_relative_to(simulator_workspace.resolve()):
            return directory
    return simulator_workspace.parent


def running_sites() -> set[str]:
    """The sites that have a live worker process. The simulator's server is their parent."""
    sites = set()
    for worker in psutil.Process().children():
        try:
            command = worker.cmdline()
        except psutil.NoSuchProcess:
            continue
        if "--client" in command:
            sites.add(command[command.index("--client") + 1])
    return sites
