import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from dataset_trees import write_dsec
from small_presets import SMALL_PAPER
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bicmp_core.calibration.document import read_document
from bicmp_core.cli.main import main
from bicmp_core.errors import InputError
from bicmp_core.model.files import open_model
from bicmp_core.training.config import TrainingConfig
from bicmp_core.training.setup import starting_network
from bicmp_core.training.trainer import Trainer, train

CONFIGS = Path(__file__).parents[2] / "config" / "training"
SHORT_RUN = {"crop": [64, 64], "batch": 2, "steps": 4, "save_every": 2, "validation_samples": 2, "hvt": 1.0}


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    """A file that shrinks the paper's stages to a small network on a small DSEC tree."""
    folder = tmp_path_factory.mktemp("dsec")
    write_dsec(folder / "dsec")
    options = {
        "architecture": SMALL_PAPER,
        "recipe": {"stack_events": 30_000, "voxel_events": 10_000},
        "root": str(folder / "dsec"),
        "split": "all",
        "held_out": "all",
        "crop": [96, 64],
        "epochs": 0,
        "steps": 16,
        "batch": 2,
        "rate": 0.004,
        "save_every": 8,
        "workers": 0,
        "validation_samples": 3,
        "mixed_precision": False,
    }
    (folder / "small.yaml").write_text(yaml.safe_dump(options))
    return folder / "small.yaml"


def in_one_process(arguments):
    assert main(arguments) == 0


def in_two_processes(arguments):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    command = [sys.executable, *launcher, "--local-addr=127.0.0.1", "-m", "bicmp_core.cli", *arguments, "--batch=1"]
    subprocess.run(command, check=True, cwd=CONFIGS.parents[1], timeout=600)


@pytest.mark.parametrize("launch", [in_one_process, in_two_processes])
def test_error_falls_in_each_of_the_three_stages_and_frozen_branches_stay(launch, small_run, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    models = [str(tmp_path / name / "model.bicmp") for name in ("ev", "img", "fused")]
    stages = {
        "ev": [CONFIGS / "stage1_ev.yaml"],
        "img": [CONFIGS / "stage1_img.yaml", "--classifier-from", tmp_path / "ev"],
        "fused": ["--frozen-branches", *models[:2]],
    }
    for name, options in stages.items():
        launch(
            [
                str(word)
                for word in ["train", "--out", tmp_path / name, "--config", CONFIGS / "paper.yaml", small_run, *options]
            ]
        )
        curves = EventAccumulator(str(tmp_path / name)).Reload()
        losses = [point.value for point in curves.Scalars("loss/sequence")]
        assert np.mean(losses[-4:]) < 0.8 * np.mean(losses[:4])
        assert curves.Tags()["images"] == ["held_out"]
    ev, img, fused = (open_model(path).weights() for path in models)
    for name in filter(lambda name: name.startswith("branches."), fused):
        np.testing.assert_array_equal(fused[name], (ev | img)[name])
    assert open_model(models[2]).card.disparity_scale == pytest.approx(0.92, abs=0.02)


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    config = TrainingConfig(**SHORT_RUN, accumulate=2)
    train(config, tmp_path / "whole")
    learn = Trainer._learn

    def killed_in_the_last_step(trainer):
        if trainer.step == 3:
            raise KeyboardInterrupt
        return learn(trainer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_learn", killed_in_the_last_step)
        train(config, tmp_path / "resumed")
    train(config, tmp_path / "resumed")
    np.testing.assert_equal(*(open_model(tmp_path / name / "model.bicmp").weights() for name in ("whole", "resumed")))


def test_accumulating_equals_a_larger_batch(tmp_path):
    options = SHORT_RUN | {"init": "tiny", "live_norms": 0, "mixed_precision": False, "hvt": 0.0, "mismatched": 0}
    losses = []
    for batch, accumulate in ((4, 1), (2, 2)):
        trainer = Trainer(
            TrainingConfig(**options | {"batch": batch, "accumulate": accumulate}), tmp_path, torch.device("cpu")
        )
        trainer._learn()
        losses.append(torch.cat([state["velocity"].flatten() for state in trainer.optimizers[0].state.values()]))
    assert torch.cosine_similarity(*losses, dim=0) > 0.98


def test_a_compiler_that_loses_a_gradient_is_refused(tmp_path, monkeypatch):
    def faulty_compile(objective, **options):
        objective.network.handover.weight.register_hook(torch.zeros_like)

    monkeypatch.setattr(torch.nn.Module, "compile", faulty_compile)
    with pytest.raises(InputError, match=r"wrong gradient for network\.handover"):
        Trainer(TrainingConfig(**SHORT_RUN | {"init": "tiny", "compile": True}), tmp_path, torch.device("cpu"))


def test_another_run_is_never_written_over(tmp_path, capsys):
    train(TrainingConfig(**SHORT_RUN | {"steps": 1}), tmp_path)
    before = (tmp_path / "model.bicmp").read_bytes()
    assert main(["train", "--out", str(tmp_path), "--seed", "9"]) == 2
    assert "holds a run with another" in capsys.readouterr().err
    assert (tmp_path / "model.bicmp").read_bytes() == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stepz: 3", "unknown training option stepz"),
        ("steps: many", "steps must be of type int"),
        ("batch: 0", "batch must be at least 1"),
        ("crop: [100, 100]", "multiple of 32"),
        ("dataset: dsec", "needs --root"),
        ("architecture: {width: 3}", "width"),
        ("{init: tiny, preset: paper_ev}", "layers that do not fit"),
    ],
)
def test_a_bad_option_is_named(text, cause, tmp_path, capsys):
    (tmp_path / "run.yaml").write_text(text)
    assert main(["train", "--config", str(tmp_path / "run.yaml"), "--out", str(tmp_path / "run")]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_config_makes_a_network(path):
    shared = read_document(CONFIGS / "paper.yaml") if path.stem.startswith(("stage", "without")) else {}
    config = TrainingConfig.from_fields(shared | read_document(path) | {"root": "unused", "init": ""})
    with torch.device("meta"):
        network, card = starting_network(config)
    assert card.max_disparity * network.recipe.stride == 128
