"""FedAvg (McMahan et al. 2017)."""

from collections.abc import Sequence

import numpy as np

from fedcc.models.tensors import Tensors


def federated_average(updates: Sequence[Tensors], frames: Sequence[int]) -> Tensors:
    """The mean of the updates, weighted by each site's training frames.

    The sum is in float64, so a tensor that no site changed comes back to the bit.
    """
    return {
        name: np.average([update[name].astype(np.float64) for update in updates], 0, frames).astype(np.float32)
        for name in updates[0]
    }
