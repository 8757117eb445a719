import argparse
import collections
import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from bicmp_core.cli.main import main
from bicmp_core.errors import InputError
from bicmp_core.model import files
from bicmp_core.model.card import INTERVAL_RECIPE
from bicmp_core.model.checkpoint import import_checkpoint, read_tensors
from bicmp_core.model.export import load_network
from bicmp_core.model.files import SHIPPED_MODELS, open_model
from bicmp_core.model.presets import Architecture
from bicmp_core.runtime.onnx_backend import onnxruntime
from bicmp_core.simulator.samples import SimulatedSamples
from bicmp_core.training.validation import predict, validate

# Written by the release of model format 1: a narrow network with random weights.
FORMAT_1 = Path(__file__).with_name("format1.bicmp")


@pytest.mark.parametrize("name", [*SHIPPED_MODELS, FORMAT_1], ids=lambda name: Path(name).stem)
@pytest.mark.parametrize("size", [(96, 64), (352, 288)])
def test_a_files_graph_computes_what_its_weights_do_at_any_size(name, size):
    model = open_model(name)
    sample = SimulatedSamples(model.card.recipe, size, 1, seed=5)[0]
    feed = {key: sample[key][None] for key in model.card.recipe.channels}
    from_graph = onnxruntime.InferenceSession(model.graph()).run(None, feed)
    for graph, network in zip(from_graph, predict(load_network(model), sample), strict=True):
        assert np.percentile(np.abs(graph[0, 0] - network), 99.9) < 1e-3


@pytest.fixture(scope="module")
def held_out():
    return list(SimulatedSamples(INTERVAL_RECIPE, (384, 256), 24, seed=5))


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_error_in_simulation_has_not_grown_by_a_fifth(name, held_out):
    measured = {"tiny": {"mae": 3.54, "bad2": 29.1}, "base": {"mae": 3.28, "bad2": 27.0}}[name]
    model = open_model(name)
    scores, _ = validate(load_network(model), held_out)
    assert all(scores[figure] < 1.2 * value for figure, value in measured.items()), scores
    assert model.card.training["dataset"] == "simulator"


def test_the_shipped_models_differ_but_share_a_geometry_so_that_one_can_stand_in_for_the_other():
    tiny, base = (open_model(name).card for name in SHIPPED_MODELS)
    assert (tiny.name, base.name) == SHIPPED_MODELS
    assert (tiny.recipe, tiny.max_disparity, tiny.disparity_scale) == (base.recipe, base.max_disparity, 1)
    assert base.disparity_scale == 1


def rewritten(path, **changes):
    with zipfile.ZipFile(FORMAT_1) as source, zipfile.ZipFile(path, "w") as target:
        for member in source.namelist():
            data = source.read(member)
            target.writestr(member, json.dumps(json.loads(data) | changes) if member == "card.json" else data)
    return path


def test_a_format_1_file_runs_and_trains_on(tmp_path):
    old = open_model(FORMAT_1)
    assert (old.version, old.card.recipe) == (1, INTERVAL_RECIPE)
    assert main(["eval", "simulator", "--limit", "1", "--model", str(FORMAT_1), "--backend", "onnxruntime"]) == 0
    short = ["--steps=2", "--batch=1", "--crop", "128", "64", "--validation-samples=1", "--rate=1e-4", "--live-norms=0"]
    assert main(["train", "--init", str(FORMAT_1), "--out", str(tmp_path), *short]) == 0
    new = open_model(tmp_path / "model.bicmp")
    assert new.version == 2
    assert Architecture.from_fields(new.card.architecture) == Architecture.from_fields(old.card.architecture)
    before = old.weights()
    moved = [np.abs(value - before[name]).max() for name, value in new.weights().items() if value.ndim > 1]
    assert 0 < max(moved) < 0.01


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"max_disparity": 0}, "max_disparity"),
        ({"max_disparity": "64"}, "max_disparity"),
        ({"disparity_scale": float("nan")}, "disparity_scale"),
        ({"name": 3}, "name"),
        ({"recipe": {"kind": "interval", "size_multiple": 0}}, "size_multiple"),
        ({"recipe": {"kind": "count"}}, "stack_events"),
        ({"training": {"notes": " " * 2_000_000}}, "limit is 1 MB"),
    ],
)
def test_a_card_that_makes_no_sense_is_refused(change, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        open_model(rewritten(tmp_path / "m.bicmp", **change))


def test_members_that_unpack_beyond_the_limit_are_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_MAX_UNPACKED_MB", {"card.json": 1, "graph.onnx": 1, "weights.npz": 1})
    packed = io.BytesIO()
    np.savez_compressed(packed, weight=np.zeros(10**6))
    with (
        zipfile.ZipFile(FORMAT_1) as source,
        zipfile.ZipFile(tmp_path / "m.bicmp", "w", zipfile.ZIP_DEFLATED) as target,
    ):
        target.writestr("card.json", source.read("card.json"))
        target.writestr("graph.onnx", bytes(3 * 10**6))
        target.writestr("weights.npz", packed.getvalue())
    model = open_model(tmp_path / "m.bicmp")
    for read, cause in ((model.graph, "graph.onnx unpacks to 3 MB"), (model.weights, "weights.npz unpacks to 8 MB")):
        with pytest.raises(InputError, match=cause):
            read()


def test_wrong_truncated_and_newer_models_are_refused_by_name(tmp_path):
    (tmp_path / "cut.bicmp").write_bytes(open_model("tiny").path.read_bytes()[:100_000])
    torch.save({"model": {}}, tmp_path / "authors.pth")
    rewritten(tmp_path / "newer.bicmp", format=3)
    rewritten(tmp_path / "odd.bicmp", recipe={"kind": "optical flow"})
    causes = {
        "cut.bicmp": "truncated",
        "authors.pth": "import-checkpoint",
        "newer.bicmp": "upgrade",
        "odd.bicmp": "optical flow",
        "absent.bicmp": "no model",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause) as refusal:
            open_model(tmp_path / name)
        assert name in str(refusal.value)


class RunsWhenLoaded:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_checkpoints_tensors_are_read_and_its_code_is_not_run(tmp_path):
    saved = {
        "model": {"weight": torch.ones(2)},
        "args": argparse.Namespace(rate=np.float64(1), folder=tmp_path, sizes={1, 2}),
        "config": collections.defaultdict(list, depth=[3]),
        "other": RunsWhenLoaded(tmp_path / "ran"),
    }
    torch.save(saved, tmp_path / "a.pth")
    assert read_tensors(tmp_path / "a.pth")["weight"].tolist() == [1, 1]
    assert not (tmp_path / "ran").exists()


def test_another_networks_checkpoint_is_refused_and_nothing_is_written(tmp_path, capsys):
    torch.save({"model": {"fc.weight": torch.ones(2)}}, tmp_path / "other.pth")
    assert main(["import-checkpoint", str(tmp_path / "other.pth"), str(tmp_path / "out.bicmp")]) == 2
    assert "other.pth is not the published" in capsys.readouterr().err
    assert not (tmp_path / "out.bicmp").exists()
    (tmp_path / "cut.pth").write_bytes((tmp_path / "other.pth").read_bytes()[:500])
    with pytest.raises(InputError, match=r"cut\.pth is truncated"):
        import_checkpoint(tmp_path / "cut.pth")
