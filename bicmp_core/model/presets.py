"""The shapes that the two networks come in. Strides and disparities are in the network's own pixels."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from bicmp_core.model.card import COUNT_RECIPE, INTERVAL_RECIPE, ModelCard, Recipe


@dataclass(frozen=True)
class Stage:
    """One scale of the cascade. The defaults are the paper's."""

    stride: int
    iterations: int = 6
    levels: int = 2  # of the disparity pyramid
    radius: int = 4
    hidden: int = 128
    upsampling: int = 4


@dataclass(frozen=True)
class Architecture:
    """The defaults are the published network. Widths list the channels at strides 1, 2, 4 and so on."""

    network: Literal["compact", "paper"] = "paper"
    branches: tuple[str, ...] = ("img", "ev")
    max_disparity: int = 128
    adapter_widths: tuple[int, ...] = (32, 64, 128, 256)
    encoder_widths: tuple[int, ...] = (32, 64, 128, 256, 512)
    context_widths: tuple[int, ...] = (64, 96, 128, 128)
    feature_channels: int = 128
    groups: int = 8
    fusion_widths: tuple[int, ...] = (32, 64, 128)  # from its finest scale down
    fusion_blocks: tuple[int, ...] = ()  # compact: further exchanges at each of those scales
    context_blocks: tuple[int, ...] = ()  # compact: blocks at strides 2, 4 and so on, on a way back from the coarsest
    stages: tuple[Stage, ...] = (Stage(8), Stage(4, levels=3))

    def __post_init__(self) -> None:
        shape = [(stage.stride, stage.upsampling) for stage in self.stages]
        if self.network not in ("compact", "paper"):
            raise ValueError(f"network must be compact or paper, not {self.network!r}")
        if self.network == "compact" and shape != [(4, 2), (2, 2)]:
            raise ValueError("the compact network has two stages, at strides 4 and 2, which each upsample by 2")

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Architecture":
        """The inverse of `dataclasses.asdict`, also after a trip through JSON."""
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
        }
        values["stages"] = tuple(Stage(**stage) for stage in fields["stages"])
        return cls(**values)

    def alone(self, branch: str) -> "Architecture":
        return dataclasses.replace(self, branches=(branch,))


_PAPER = Architecture()
_THREE_SCALE = Architecture(
    context_widths=(64, 96, 128, 128, 128), stages=(Stage(16, 3), Stage(8, 3), Stage(4, 4, levels=3))
)
_TINY = Architecture(
    network="compact",
    branches=("img",),
    max_disparity=64,
    adapter_widths=(16,),
    encoder_widths=(16, 32),
    context_widths=(16, 32, 32, 48, 48, 48),
    feature_channels=16,
    groups=2,
    fusion_widths=(16, 32, 48, 48),
    fusion_blocks=(0, 1, 1, 2),
    context_blocks=(0, 1, 1, 2, 2),
    stages=(Stage(4, 1, levels=2, radius=4, hidden=32, upsampling=2), Stage(2, 1, 1, 2, 16, 2)),
)
_BASE = dataclasses.replace(
    _TINY,
    branches=("img", "ev"),
    fusion_blocks=(1, 1, 1, 2),
    stages=(Stage(4, 2, 2, 4, 32, 2), Stage(2, 2, 1, 2, 32, 2)),
)

PRESETS: dict[str, tuple[Architecture, Recipe]] = {
    "tiny": (_TINY, INTERVAL_RECIPE),
    "base": (_BASE, INTERVAL_RECIPE),
    "paper": (_PAPER, COUNT_RECIPE),
    "paper_ev": (_PAPER.alone("ev"), COUNT_RECIPE),
    "paper_img": (_PAPER.alone("img"), COUNT_RECIPE),
    "paper_three_scale": (_THREE_SCALE, COUNT_RECIPE),
}


def card_for(name: str, architecture: Architecture, recipe: Recipe, **details: Any) -> ModelCard:
    return ModelCard(name, recipe, architecture.max_disparity, dataclasses.asdict(architecture), **details)
