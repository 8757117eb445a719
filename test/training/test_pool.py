import itertools
import threading
from contextlib import closing

import pytest
import torch

from bicmp_core.training.pool import pooled

CPU = torch.device("cpu")


def numbered(count=None):
    """Batches of four samples, each of which holds its own number in both of its tensors."""
    for start in itertools.islice(itertools.count(0, 4), count):
        numbers = torch.arange(start, start + 4.0).view(4, 1, 1, 1)
        yield {"frame": numbers, "disparity": -numbers}


def test_draws_go_on_from_the_latest_samples_while_no_new_one_comes():
    released, spent = threading.Event(), threading.Event()

    def stalling():
        yield from numbered(20)
        spent.set()
        released.wait()
        yield from numbered()

    with closing(pooled(stalling(), 24, CPU)) as batches:
        while not spent.is_set():
            next(batches)
        drawn = list(itertools.islice(batches, 200))
        released.set()
    assert all(batch["frame"].equal(-batch["disparity"]) for batch in drawn)
    assert set(torch.cat([batch["frame"] for batch in drawn]).flatten().tolist()) == set(range(56, 80))


def test_an_error_in_making_samples_reaches_the_run():
    def failing():
        yield from numbered(12)
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone"):
        list(pooled(failing(), 24, CPU))
