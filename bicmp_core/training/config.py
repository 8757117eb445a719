"""What a training run is told. The defaults suit the compact network on the simulator."""

import copy
import dataclasses
from dataclasses import dataclass, field
from typing import Any

from bicmp_core.errors import InputError
from bicmp_core.model.presets import PRESETS


def _option(default: Any, description: str, choices: tuple[str, ...] = (), least: float = 0) -> Any:
    metadata = {"default": default, "description": description, "choices": choices, "least": least}
    return field(default_factory=lambda: copy.copy(default), metadata=metadata)


@dataclass(frozen=True)
class TrainingConfig:
    preset: str = _option("", "the network; by default that of `init`, else tiny", ("", *PRESETS))
    architecture: dict = _option({}, "fields of the preset to change")
    recipe: dict = _option({}, "fields of its input recipe to change")
    branch: str = _option("", "train this branch alone (stage 1)", ("", "img", "ev"))
    frozen_branches: list = _option([], "model files whose branches are taken over and frozen (stage 2)")
    init: str = _option("", "model to fine-tune")
    classifier_from: str = _option("", "run folder whose CDEA domain classifier this run continues")

    dataset: str = _option("simulator", "source of samples", ("simulator", "dsec", "mvsec", "m3ed"))
    root: str = _option("", "the dataset's folder")
    split: str = _option("train", "sequences to train on: all, names joined by commas, or DSEC's train")
    held_out: str = _option("val", "sequences to validate on, likewise")
    protocol: str = _option("rectified", "how DSEC's frames are brought to the events", ("paper", "rectified"))
    scenes: int = _option(0, "simulated scenes to cycle through; 0 never repeats one")
    cache: str = _option("", "folder that keeps those scenes between epochs and runs")
    pool: int = _option(0, "samples kept on the device and drawn again, so that no step waits for new ones")
    crop: list = _option([384, 256], "width and height of a sample, in output pixels")
    flip: float = _option(0.25, "share of samples turned upside down")
    without_previous: float = _option(0.1, "share of samples whose previous frame is withheld")
    mismatched: float = _option(0.025, "share of samples given another scene's events, to teach doubt")

    steps: int = _option(20_000, "optimiser steps", least=1)
    epochs: int = _option(0, "passes over the dataset, in place of `steps`")
    batch: int = _option(6, "samples at once in each process", least=1)
    accumulate: int = _option(1, "batches to a step", least=1)
    optimizer: str = _option("muon", "adam has the paper's coupled weight decay", ("muon", "adam"))
    rate: float = _option(4e-3, "peak learning rate")
    weight_decay: float = _option(0.03, "weight decay")
    warm_up: float = _option(0.01, "share of the run over which the rate rises")
    hold: float = _option(0.3, "share of the run for which it then stays at its peak, before a half cosine")
    clip: float = _option(2.0, "largest gradient norm; 0 for any")
    live_norms: float = _option(1.0, "share of the run in which batch norms follow the batch; then they are fixed")

    sequence: float = _option(1.0, "weight of the disparity loss")
    cdea: float = _option(0.0, "weight of the domain loss on the adapters")
    scc: float = _option(0.0, "weight of the reconstruction loss on the encoders")
    hvt: float = _option(0.0, "weight of the HVT losses on the context network")

    mixed_precision: bool = _option(True, "compute in 16 bits where the hardware is faster for it")
    compile: bool = _option(False, "compile the network first, which takes minutes and a C++ compiler")
    workers: int = _option(0, "processes that prepare samples")
    save_every: int = _option(500, "steps between checkpoints and validations", least=1)
    validation_samples: int = _option(96, "held-out samples to score at each checkpoint", least=1)
    seed: int = _option(0, "seed of the weights and of every sample")

    def __post_init__(self) -> None:
        for option in dataclasses.fields(self):
            value, rules = getattr(self, option.name), option.metadata
            kind: Any = (int, float) if option.type is float else option.type
            if not isinstance(value, kind):
                raise InputError(
                    f"training option {option.name} must be of type {type(rules['default']).__name__}, not {value!r}"
                )
            if rules["choices"] and value not in rules["choices"]:
                raise InputError(
                    f"training option {option.name} is {value!r}: use {', '.join(filter(None, rules['choices']))}"
                )
            if isinstance(value, int | float) and not value >= rules["least"]:
                raise InputError(f"training option {option.name} must be at least {rules['least']}, not {value}")
        if len(self.crop) != 2 or not all(isinstance(side, int) and side > 0 for side in self.crop):
            raise InputError(f"training option crop must be [width, height], not {self.crop}")
        if self.dataset != "simulator" and not self.root:
            raise InputError(f"dataset {self.dataset} needs --root, the folder that holds it")

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "TrainingConfig":
        unknown = set(fields) - {option.name for option in dataclasses.fields(cls)}
        if unknown:
            raise InputError(
                f"unknown training option {', '.join(sorted(map(str, unknown)))}: see `bicmp train --help`"
            )
        return cls(**fields)
