"""The statistics that batch norms keep."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from bicmp_core.model.network import Network
from bicmp_core.training.sampling import Sample
from bicmp_core.training.validation import predict


def _norms(network: Network) -> list:
    return [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d)]


@torch.no_grad()
def fit_norms(network: Network, samples: list[Sample], norms: list | None = None) -> None:
    """Give these norms, or else all, the statistics of the samples. That undoes much of what a strange sensor does."""
    momenta = {norm: norm.momentum for norm in norms or _norms(network)}
    network.eval()
    for norm in momenta:
        norm.reset_running_stats()
        norm.train().momentum = None
    spacing = len(samples) // 4  # each batch spans all of the samples, since neighbours are alike
    for start in range(min(spacing, 16)):
        network.predict(default_collate(samples[start::spacing][:4]))
    for norm, momentum in momenta.items():
        norm.eval().momentum = momentum


@torch.no_grad()
def restate_norms(network: Network, samples: Sequence[Sample]) -> None:
    """Make the statistics true again, without changing what the network computes.

    While norms are fixed their inputs drift, and a later run that let them follow the data would undo the training.
    """
    moments: dict[nn.Module, Tensor] = defaultdict(lambda: torch.zeros(()))

    def measure(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        values = inputs[0][0].flatten(1)
        moments[norm] = moments[norm] + torch.stack([values.mean(1), values.square().mean(1)]) / len(samples)

    hooks = [norm.register_forward_pre_hook(measure) for norm in _norms(network)]
    for sample in samples:
        predict(network.eval(), sample)
    for hook, norm in zip(hooks, _norms(network), strict=True):
        hook.remove()
        mean, square = moments[norm]
        variance, scale = (square - mean**2).clamp(min=0), norm.weight / (norm.running_var + norm.eps).sqrt()
        norm.bias += scale * (mean - norm.running_mean)
        norm.weight.copy_(scale * (variance + norm.eps).sqrt())
        norm.running_mean, norm.running_var = mean, variance
