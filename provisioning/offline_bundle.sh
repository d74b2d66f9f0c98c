#!/usr/bin/env bash
# Usage: provisioning/offline_bundle.sh DIR [PIP OPTION]...
# Gathers what a machine with no internet needs: the wheels of the installed FedCC and of its dependencies, at their
# tested versions, and the weights of fedcc_fedavg, fedcc_lite and every backbone that `fedcc convert` has stored.
# Run it with FedCC's environment active, on the same kind of system as that machine.
set -euo pipefail

bundle=${1:?name the directory to fill}
mkdir -p "$bundle"

python3 - <<'PYTHON' | grep -o '^[a-z][^ ]*' >"$bundle/constraints.txt"
from importlib.metadata import distribution

print(distribution("fedcc").read_text("extra_metadata/requirements.txt"))
PYTHON
source=$(python3 - <<'PYTHON'
import sys
from importlib.metadata import distribution

origin = distribution("fedcc").origin
if origin is None:
    sys.exit("FedCC was installed by name, so its source is unknown; install it from a checkout, wheel file or git URL")
print(f"git+{origin.url}@{origin.vcs_info.commit_id}" if hasattr(origin, "vcs_info") else origin.url)
PYTHON
)
python3 -m pip wheel "$source" --constraint "$bundle/constraints.txt" --wheel-dir "$bundle/wheels" "${@:2}"

python3 - "$bundle" <<'PYTHON'
import shutil
import sys

from fedcc.federation.job_folder import read_job_settings
from fedcc.models.weights import find_weights, held_backbones
from fedcc.shipped import SHIPPED_DIRECTORY

jobs = [read_job_settings(SHIPPED_DIRECTORY / "jobs" / name) for name in ("fedcc_fedavg", "fedcc_lite")]
for name in {*(job.backbone for job in jobs), *held_backbones(None)}:
    shutil.copyfile(find_weights(name, None), f"{sys.argv[1]}/{name}.safetensors")
PYTHON
(cd "$bundle" && sha256sum wheels/* ./*.safetensors >SHA256SUMS)
echo "The bundle is in $bundle"
