"""Keeps samples on the device and draws each many times, since a GPU learns faster than any CPU simulates."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from bicmp_core.training.augmentation import Batch

_BATCHES_AHEAD = 256  # made while the network compiles
_BATCHES_AT_FIRST = 8


def pooled(batches: Iterator[Batch], capacity: int, device: torch.device) -> Generator[Batch, None, None]:
    """Batches drawn at random from the latest `capacity` samples. Only the first waits for the endless `batches`."""

    def halved() -> Batch:
        return {name: value.half() for name, value in next(batches).items()}

    first = halved()
    size = len(first["frame"])
    slots = max(capacity // size, 1)
    pool = {name: value.new_empty((slots, *value.shape), device=device) for name, value in first.items()}
    fetcher, taken = ThreadPoolExecutor(1), 0
    coming = deque([fetcher.submit(first.copy), *(fetcher.submit(halved) for _ in range(min(slots, _BATCHES_AHEAD)))])
    try:
        while True:
            for _ in range(len(coming)):
                if taken >= _BATCHES_AT_FIRST and not coming[0].done():
                    break
                for name, value in coming.popleft().result().items():
                    pool[name][taken % slots] = value
                coming.append(fetcher.submit(halved))
                taken += 1
            chosen = torch.randint(min(taken, slots) * size, (size,), device=device)
            yield {name: value.flatten(0, 1)[chosen].float() for name, value in pool.items()}
    finally:
        fetcher.shutdown(cancel_futures=True)
