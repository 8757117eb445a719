import pytest
import torch

from bicmp_core.model.export import build_network, load_network
from bicmp_core.model.files import open_model
from bicmp_core.model.presets import PRESETS, Architecture
from bicmp_core.simulator.samples import SimulatedSamples
from bicmp_core.training.inheritance import inherit
from bicmp_core.training.validation import predict


def test_a_wider_network_with_another_branch_starts_where_its_parent_was():
    parent, (base, recipe) = load_network(open_model("tiny")), PRESETS["base"]
    fields = vars(base) | {"stages": [vars(stage) | {"iterations": 1} for stage in base.stages]}
    fields |= {name: getattr(parent.architecture, name) for name in ("fusion_blocks", "context_blocks")}
    grown = build_network(Architecture.from_fields(fields), recipe).eval()
    inherit(grown, parent)
    sample = SimulatedSamples(recipe, (192, 96), 1, seed=5)[0]
    torch.testing.assert_close(predict(grown, sample), predict(parent, sample), atol=2e-3, rtol=0)


def test_every_channel_of_a_new_layer_starts_alive():
    parent, (base, recipe) = load_network(open_model("tiny")), PRESETS["base"]
    grown, shares = build_network(base, recipe).eval(), []
    inherit(grown, parent)
    for layer in (grown.branches["ev"].right_encoder[1], grown.fusion.further[0][0].block.across):
        layer.register_forward_hook(lambda _, __, out: shares.append((out[0] > 0).flatten(1).float().mean(1)))
    for sample in SimulatedSamples(recipe, (384, 256), 8, seed=5):
        predict(grown, sample)
    assert all(torch.stack(shares[first::2]).mean(0).min() > 0.05 for first in (0, 1))


def test_a_narrower_network_cannot_inherit():
    with pytest.raises(RuntimeError, match="does not fit"):
        inherit(build_network(*PRESETS["tiny"]), build_network(*PRESETS["base"]))
