"""A server's or a site's kit, running on this machine for as long as this process does."""

import os
import subprocess
import sys
from pathlib import Path

from fedcc.flare.processes import kill_tree

# Standard input is a pipe that closes with this process, even under `kill -9`. FLARE's jobs follow their service.
LIFELINE = 'exec 3<&0; (read -r _; kill -9 0) <&3 & exec "$0" --once'


class Service:
    def __init__(self, kit: Path, log_file: Path) -> None:
        # The kit's script runs whichever `python3` comes first.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NVFL_")}
        with log_file.open("ab") as log:
            self.process = subprocess.Popen(
                ["bash", "-c", LIFELINE, kit / "startup" / "sub_start.sh"],
                cwd=kit,
                env=environment | {"PATH": path},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill(self) -> None:
        if self.process.returncode is None:
            kill_tree(self.process.pid)
            self.process.communicate()
