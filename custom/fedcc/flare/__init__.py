"""The only code that imports nvflare: executor, filter, workflow, kits and launchers."""
