"""Variations of a batch, made on the device that trains. Tensors are (B, C, H, W)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bicmp_core.model.card import Recipe
from bicmp_core.model.volumes import sample_from_right
from bicmp_core.training.config import TrainingConfig

Batch = dict[str, Tensor]
UNMATCHABLE = -1.0  # label of pixels at which no disparity is right
_SHALLOW = 12  # network pixels of disparity: a scene within them can be moved almost anywhere in the range


class _Luck(NamedTuple):
    """What is drawn for each sample, as (B, N, 1, 1). A move is a shift, a lean and a stretch."""

    move: Tensor
    shallow_move: Tensor
    mismatched: Tensor
    colours: Tensor
    change_gain: Tensor
    event_gain: Tensor
    only_polarity: Tensor  # 1 or -1, and 0 for both
    flipped: Tensor


def augmented(batch: Batch, positions: Sequence[int], config: TrainingConfig, recipe: Recipe) -> Batch:
    """What happens to a sample depends only on the seed and on its position in the run."""
    drawn = [_draw(np.random.default_rng([config.seed, position, 2]), config) for position in positions]
    device = batch["frame"].device
    fields = (np.array(each, np.float32)[..., None, None] for each in zip(*drawn, strict=True))
    luck = _Luck(*(torch.from_numpy(field).to(device) for field in fields))
    if recipe.kind == "interval":
        batch = _with_other_looks(_with_strange_events(_with_events_moved(batch, luck), luck), luck)
    return {name: torch.where(luck.flipped > 0, value.flip(2), value) for name, value in batch.items()}


def _draw(rng: np.random.Generator, config: TrainingConfig) -> list[Sequence[float]]:
    """One sample's share of each field of `_Luck`."""
    # A fraction of a pixel also blurs the events, as rectification does.
    move = np.array([rng.random(), rng.normal(0, 2), 0]) * (rng.random() < 0.5) + (rng.integers(-6, 5), 0, 0)
    # Brought near, a shallow scene is a picture on a wall or a screen.
    shallow_move = [rng.uniform(2, 45), rng.normal(0, 6), rng.normal(0, 0.025)] if rng.random() < 0.85 else list(move)
    return [
        list(move),
        shallow_move,
        [rng.random() < config.mismatched],
        list(rng.permutation(3)),
        [np.exp(rng.normal(0, 0.15)) * (rng.random() >= config.without_previous)],
        [np.exp(rng.normal(0, 0.15))],
        [(1 if rng.random() < 0.7 else -1) * (rng.random() < 0.05)],
        [rng.random() < config.flip],
    ]


def _with_events_moved(batch: Batch, luck: _Luck) -> Batch:
    """Moving the right view's pixels sideways gives the same scene at another disparity, and leaning another way."""
    labels, (height, width) = batch["disparity"], batch["disparity"].shape[2:]
    shallow = labels.amax((2, 3), keepdim=True) < _SHALLOW
    shift, lean, stretch = torch.where(shallow, luck.shallow_move, luck.move).split(1, 1)
    down = torch.arange(height, device=labels.device)[:, None] / (height / 2) - 1
    offset = shift + lean * down + stretch * (torch.arange(width, device=labels.device) - width / 2)
    moved = (labels + offset) / (1 + stretch)
    possible = ((moved > 0) | (labels == 0)).flatten(1).all(1).view(-1, 1, 1, 1)
    stack, inside = sample_from_right(batch["stack"], -offset * possible)
    return batch | {"stack": stack * inside, "disparity": torch.where(possible & (labels > 0), moved, labels)}


def _with_strange_events(batch: Batch, luck: _Luck) -> Batch:
    """They are the neighbouring sample's, turned by half a circle in case it is the only one."""
    strange, labels = luck.mismatched > 0, batch["disparity"]
    return batch | {
        "stack": torch.where(strange, batch["stack"].roll(1, 0).flip(2, 3), batch["stack"]),
        "disparity": torch.where(strange & (labels > 0), UNMATCHABLE, labels),
    }


def _with_other_looks(batch: Batch, luck: _Luck) -> Batch:
    (image, change), stack, sign = batch["frame"].split(3, 1), batch["stack"] * luck.event_gain, luck.only_polarity
    signed = sign * (sign * stack[:, :3]).relu()  # of a sensor biased so far that one polarity is all but missing
    return batch | {
        "frame": torch.cat([image.gather(1, luck.colours.long().expand_as(image)), change * luck.change_gain], 1),
        "stack": torch.where(sign != 0, torch.cat([signed, signed[:, :1].abs()], 1), stack),
    }
