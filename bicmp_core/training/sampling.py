"""The stream of training samples. Each is a function of the seed and its position, so a run resumes exactly."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bicmp_core.errors import InputError
from bicmp_core.model.card import Recipe
from bicmp_core.simulator.samples import SCENES_VERSION, SimulatedSamples
from bicmp_core.staging import staged
from bicmp_core.training.config import TrainingConfig

Sample = dict[str, np.ndarray]
_ENDLESS = 2**62


class CachedSamples(Sequence):
    """Keeps samples on disk in half precision, for a CPU that must both simulate and train."""

    def __init__(self, samples: Sequence[Sample], folder: Path) -> None:
        self._samples, self._folder = samples, folder

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Sample:  # type: ignore[override]
        path = self._folder / f"{index}.npz"
        if not path.exists():
            halves: dict = {name: value.astype(np.float16) for name, value in self._samples[index].items()}
            with staged(path) as partial:
                np.savez(partial, **halves)
        with np.load(path) as stored:
            return {name: value.astype(np.float32) for name, value in stored.items()}


def open_samples(config: TrainingConfig, recipe: Recipe) -> tuple[Sequence[Sample], Sequence[Sample]]:
    """The training samples and the held-out ones."""
    width, height = config.crop
    multiple = recipe.size_multiple * recipe.stride
    if width % multiple or height % multiple:
        raise InputError(f"crop {width}x{height} must be a multiple of {multiple} on both sides for this model")
    training: Sequence[Sample]
    if config.dataset != "simulator":
        from bicmp_core.datasets import open_dataset

        root = Path(config.root).expanduser()
        training, held_out = (
            open_dataset(config.dataset, root, split, recipe, config.protocol)
            for split in (config.split, config.held_out)
        )
        return training, held_out
    training = SimulatedSamples(recipe, (width, height), config.scenes or _ENDLESS, 2 * config.seed)
    if config.cache and config.scenes:
        name = f"{recipe.kind}{recipe.stride}_{width}x{height}_seed{config.seed}_version{SCENES_VERSION}"
        training = CachedSamples(training, Path(config.cache).expanduser() / name)
    return training, SimulatedSamples(recipe, (width, height), config.validation_samples, 1)


@functools.lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


class SampleStream:
    """Shuffled and cropped samples, by position in the run."""

    def __init__(self, samples: Sequence[Sample], config: TrainingConfig, recipe: Recipe) -> None:
        self._samples, self._config, self._recipe = samples, config, recipe

    def __getitem__(self, position: int) -> Sample:
        seed, count = self._config.seed, len(self._samples)
        epoch, place = divmod(position, count)
        sample = self._samples[place if count == _ENDLESS else int(_shuffled(count, seed, epoch)[place])]
        width, height = (side // self._recipe.stride for side in self._config.crop)
        spare_rows, spare_columns = np.subtract(sample["disparity"].shape[1:], (height, width))
        if min(spare_rows, spare_columns) < 0:
            raise InputError(f"crop {self._config.crop} is larger than the images of {self._config.dataset}")
        rng = np.random.default_rng([seed, position, 1])
        top, left = rng.integers(spare_rows + 1), rng.integers(spare_columns + 1)
        return {name: value[:, top : top + height, left : left + width].copy() for name, value in sample.items()}
