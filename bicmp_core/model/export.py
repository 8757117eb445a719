"""Between torch networks, model files and ONNX."""

import copy
import io
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from bicmp_core.errors import InputError
from bicmp_core.model.card import ModelCard, Recipe
from bicmp_core.model.compact import CompactNetwork
from bicmp_core.model.files import ModelFile, write_model
from bicmp_core.model.layers import UpConv
from bicmp_core.model.network import Network
from bicmp_core.model.paper import PaperNetwork
from bicmp_core.model.presets import Architecture

OPSET = 17  # the newest that TensorRT 8.6 reads


def build_network(architecture: Architecture, recipe: Recipe) -> Network:
    return {"compact": CompactNetwork, "paper": PaperNetwork}[architecture.network](architecture, recipe)


def load_network(model: ModelFile) -> Network:
    """The file's network, on the CPU and in inference mode."""
    try:
        network = build_network(Architecture.from_fields(model.card.architecture), model.card.recipe)
        network.load_state_dict({name: torch.from_numpy(value) for name, value in model.weights().items()})
    except (RuntimeError, TypeError, KeyError, ValueError) as error:
        raise InputError(f"{model.path} holds weights that do not fit the network on its card") from error
    return network.eval()


def save_network(network: Network, card: ModelCard, path: Path) -> None:
    weights = {name: _narrowest(value).cpu().contiguous().numpy() for name, value in network.state_dict().items()}
    write_model(path, card, to_onnx(network), weights)


def _narrowest(value: Tensor) -> Tensor:
    """A kernel in FP16, where that loses nothing."""
    return value.half() if value.ndim > 1 and value.half().float().equal(value) else value


def to_onnx(network: Network) -> bytes:
    """A graph for any size. Tracing folds the batch norms and leaves out what only training needs."""
    network = _with_summed_taps(copy.deepcopy(network).cpu().eval())
    channels, outputs = network.recipe.channels, ["disparity", "confidence"]
    graph = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer remarks on every channel count that it takes as fixed
        torch.onnx.export(
            network,
            tuple(torch.zeros(1, count, 64, 96) for count in channels.values()),
            graph,  # type: ignore[arg-type]
            input_names=list(channels),
            output_names=outputs,
            dynamic_axes={name: {2: "height", 3: "width"} for name in [*channels, *outputs]},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(graph.getvalue())
    for output in model.graph.output:
        for dimension in output.type.tensor_type.shape.dim[:2]:
            dimension.dim_value = 1
    return model.SerializeToString()


def _with_summed_taps(network: Network) -> Network:
    """Give each UpConv's kernel as a constant, which every runtime can pack ahead."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, UpConv):
            plain = nn.ConvTranspose2d(layer.in_channels, layer.out_channels, 4, 2, 1, bias=False)
            plain.weight = nn.Parameter(layer.kernel().contiguous())
            network.set_submodule(name, plain)
    return network
