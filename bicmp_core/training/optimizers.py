"""Optimisers and their schedule."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from bicmp_core.training.config import TrainingConfig

_FLOOR = 0.01  # of the peak rate, at both ends of the schedule


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised for each layer (Jordan et al., 2024). torch's own takes no convolutions."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            # Layers of one shape are stepped together, since a GPU takes as long to start a small product as a large.
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[weight.shape].append(weight)
            for weights in alike.values():
                self._step_alike(weights, group)

    def _step_alike(self, weights: list[Any], group: dict[str, Any]) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["velocity"] = torch.zeros_like(weight)
        gradients, velocities = [w.grad for w in weights], [self.state[w]["velocity"] for w in weights]
        torch._foreach_lerp_(velocities, gradients, 1 - group["momentum"])
        ahead = torch.stack(torch._foreach_lerp(gradients, velocities, group["momentum"]))
        directions = _orthogonalised(ahead.flatten(2))
        # This size of step lets Adam's rate serve here too.
        size = group["lr"] * 0.2 * math.sqrt(max(directions.shape[1:]))
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_sub_(weights, directions.reshape_as(ahead).unbind(), alpha=size)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Both are (N, rows, columns)."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):  # Newton-Schulz
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices


def make_optimizers(module: torch.nn.Module, config: TrainingConfig) -> list[torch.optim.Optimizer]:
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    if config.optimizer == "adam":
        return [torch.optim.Adam(weights, config.rate, weight_decay=config.weight_decay)]

    def is_layer(weight: Tensor) -> bool:
        return weight.ndim > 1 and len(weight) >= 16

    others = [weight for weight in weights if not is_layer(weight)]
    return [
        Muon(filter(is_layer, weights), config.rate, config.weight_decay),
        torch.optim.AdamW(others, config.rate, betas=(0.9, 0.99), weight_decay=0, fused=True),
    ]


def learning_rate(config: TrainingConfig, progress: float) -> float:
    """`progress` runs from 0 to 1."""
    decay_start = config.warm_up + config.hold
    if progress < config.warm_up:
        share = progress / config.warm_up
    elif progress <= decay_start:
        share = 1.0
    else:
        share = (1 + math.cos(math.pi * (progress - decay_start) / (1 - decay_start))) / 2
    return config.rate * (_FLOOR + (1 - _FLOOR) * share)
