"""FedProx (Li et al. 2020): mu / 2 times the squared distance from the round's starting weights joins the loss."""

from collections.abc import Sequence

import torch
from torch import nn


class Proximal:
    def __init__(self, parameters: Sequence[nn.Parameter], mu: float) -> None:
        self._mu = mu
        self._anchors = [(parameter, parameter.detach().clone()) for parameter in parameters] if mu else []

    @torch.no_grad()
    def add_gradient(self) -> None:
        """To the parameters that this step trains."""
        for parameter, anchor in self._anchors:
            if parameter.grad is not None:
                parameter.grad.add_(parameter - anchor, alpha=self._mu)
