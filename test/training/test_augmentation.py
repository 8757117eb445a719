import numpy as np
import torch

from bicmp_core.model.card import INTERVAL_RECIPE
from bicmp_core.training.augmentation import UNMATCHABLE, augmented
from bicmp_core.training.config import TrainingConfig


def variations(sample, mismatched=0):
    batch = {name: torch.from_numpy(value).expand(40, -1, -1, -1) for name, value in sample.items()}
    varied = augmented(batch, range(40), TrainingConfig(mismatched=mismatched), INTERVAL_RECIPE)
    return [{name: value[index].numpy() for name, value in varied.items()} for index in range(40)]


def test_events_still_lie_at_their_label_after_any_augmentation():
    """One upright line, at column 40 of the frame and 12 px further left among the events."""
    sample = {"frame": np.zeros((4, 32, 64), np.float32), "stack": np.zeros((4, 32, 64), np.float32)}
    sample["disparity"] = np.full((1, 32, 64), 12, np.float32)
    sample["stack"][..., 28] = 1
    leans = []
    for drawn in variations(sample):
        events, labels = np.abs(drawn["stack"][0]), drawn["disparity"][0, :, 40]
        if events.any():
            np.testing.assert_allclose(events @ np.arange(64) / events.sum(1), 40 - labels, atol=0.04)
            leans.append(np.ptp(labels))
    assert min(leans) == 0
    assert max(leans) > 2


def test_a_shallow_scene_is_moved_across_the_range_and_leans_both_ways():
    """Each event pixel holds its own column, so a label leads to the column that matched before."""
    sample = {"frame": np.zeros((4, 32, 128), np.float32), "disparity": np.full((1, 32, 128), 3, np.float32)}
    sample["stack"] = np.tile(np.arange(128, dtype=np.float32), (4, 32, 1))
    drawn = variations(sample)
    for one in drawn:
        events, labels = one["stack"][3, 16], one["disparity"][0, 16]
        found = np.interp(np.array([80, 110]) - labels[[80, 110]], np.arange(128), events)
        assert not events.any() or abs(found[0] / found[1] - 77 / 107) < 1e-3  # the events' gain is random
    assert max(one["disparity"].mean() for one in drawn) > 35
    assert max(np.ptp(one["disparity"][0, 16]) for one in drawn) > 3


def test_with_strange_events_no_known_pixel_can_be_right():
    sample = {name: np.ones((4, 8, 64), np.float32) for name in ("frame", "stack")}
    sample["disparity"] = np.tile(np.float32([0, 20]).repeat(32), (1, 8, 1))
    for drawn in variations(sample, mismatched=1):
        np.testing.assert_array_equal(drawn["disparity"], UNMATCHABLE * (sample["disparity"] > 0))
