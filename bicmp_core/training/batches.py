"""From samples to the batches of a run, on its device."""

import itertools
import os
from collections.abc import Generator, Iterator, Sequence

import cv2
import torch
from torch import distributed
from torch.utils.data import DataLoader

from bicmp_core.model.card import Recipe
from bicmp_core.training.augmentation import Batch, augmented
from bicmp_core.training.config import TrainingConfig
from bicmp_core.training.pool import pooled
from bicmp_core.training.sampling import Sample, SampleStream


def batches_from(
    step: int, samples: Sequence[Sample], config: TrainingConfig, recipe: Recipe, device: torch.device
) -> Generator[Batch, None, None]:
    """This process's batches, from that step on and without end."""
    rank, ranks = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)

    def positions() -> Iterator[list[int]]:
        for number in itertools.count(step * config.accumulate * ranks + rank, ranks):
            yield list(range(number * config.batch, (number + 1) * config.batch))

    loader: DataLoader = DataLoader(
        SampleStream(samples, config, recipe),  # type: ignore[arg-type]
        batch_sampler=positions(),
        num_workers=config.workers,
        worker_init_fn=_give_way,
        multiprocessing_context="spawn" if config.workers else None,
        pin_memory=device.type == "cuda" and not config.pool,
        generator=torch.Generator(),  # it would else draw from the one that the steps are seeded with
    )
    plain = pooled(iter(loader), config.pool, device) if config.pool else loader
    for batch, places in zip(plain, positions(), strict=False):
        on_device = {name: value.to(device, non_blocking=True) for name, value in batch.items()}
        varied = augmented(on_device, places, config, recipe)
        yield {name: _channels_last(value) for name, value in varied.items()}


def _channels_last(value: torch.Tensor) -> torch.Tensor:
    """`contiguous` leaves a single channel's stride as it finds it, and another stride would compile anew."""
    return torch.empty_like(value, memory_format=torch.channels_last).copy_(value)


def _give_way(worker: int) -> None:
    """Workers must not delay the process that keeps the GPU busy."""
    os.nice(10)
    cv2.setNumThreads(1)
