"""Stopping a process that we started, with all that it started."""

from contextlib import suppress

import psutil


def kill_tree(pid: int) -> None:
    """FLARE gives its workers sessions of their own, so a signal to the process group would miss them."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        root.suspend()  # or it could start a child that the list misses
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
