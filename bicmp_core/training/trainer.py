"""The training loop, in one process or under torchrun."""

import contextlib
import copy
import ctypes
import dataclasses
import itertools
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from bicmp_core.errors import InputError
from bicmp_core.model.export import save_network
from bicmp_core.staging import staged
from bicmp_core.training.augmentation import Batch
from bicmp_core.training.batches import batches_from
from bicmp_core.training.config import TrainingConfig
from bicmp_core.training.norms import restate_norms
from bicmp_core.training.objective import Objective
from bicmp_core.training.optimizers import learning_rate, make_optimizers
from bicmp_core.training.sampling import Sample, open_samples
from bicmp_core.training.setup import LOCAL_OPTIONS, starting_network
from bicmp_core.training.validation import validate

MODEL_NAME, CHECKPOINT_NAME = "model.bicmp", "checkpoint.pt"
_MAY_CHANGE_ON_RESUME = (*LOCAL_OPTIONS, "steps", "epochs")
_COMPILED_TOLERANCE = 0.5  # of a gradient's length; rounding in 16 bits makes about 0.1


def train(config: TrainingConfig, folder: Path) -> dict[str, float]:
    """Train, or go on from the checkpoint in `folder`, and write the model there. Returns the held-out scores."""
    _keep_freed_memory()
    with process_group() as device:
        trainer = Trainer(config, folder, device)
        scores = trainer.run()
        trainer.write_model({"held_out_scores": scores})
    return scores


def _keep_freed_memory() -> None:
    """malloc would map fresh pages for every large tensor, which takes over a quarter of a step on a CPU."""
    trim_threshold, mmap_max = -1, -4  # from malloc.h
    ctypes.CDLL(None).mallopt(mmap_max, 0)
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)


@contextlib.contextmanager
def process_group() -> Iterator[torch.device]:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    with contextlib.ExitStack() as stack:
        if distributed.is_torchelastic_launched():
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            stack.callback(distributed.destroy_process_group)
        yield device


def _half_type(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that this device computes natively."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


class Trainer:
    def __init__(
        self,
        config: TrainingConfig,
        folder: Path,
        device: torch.device,
        samples: tuple[Sequence[Sample], Sequence[Sample]] | None = None,
    ) -> None:
        """`samples`, to train on and to hold out, replace the config's dataset."""
        self.config, self.folder, self.device = config, folder, device
        parallel = distributed.is_initialized()
        self.rank, self.ranks = (distributed.get_rank(), distributed.get_world_size()) if parallel else (0, 1)
        torch.manual_seed(config.seed)
        self.network, self.card = starting_network(config)
        self.samples, self.held_out = samples or open_samples(config, self.network.recipe)
        self.step, self.steps = 0, self._step_count()
        self._cpu_origin_s = time.process_time()

        self.objective = Objective(self.network, config).to(device)
        if self.network.architecture.network == "compact":
            _put_channels_last(self.network)
        self.optimizers = make_optimizers(self.objective, config)
        self.half = _half_type(device) if config.mixed_precision else None
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.half == torch.float16)
        self._restore()
        self._source = batches_from(self.step, self.samples, config, self.network.recipe, device)
        self._batches: Iterator[Batch] = self._source
        if config.compile and self.step < self.steps:
            self._compile()
        self.module = DistributedDataParallel(self.objective) if parallel else self.objective

    def _compile(self) -> None:
        """A wrong gradient would spoil the run without a sign, so the compiled ones are checked on its first batch."""
        batch, state = next(self._source), copy.deepcopy(self.objective.state_dict())
        self._batches = itertools.chain([batch], self._source)
        weights = {name: weight for name, weight in self.objective.named_parameters() if weight.requires_grad}

        def gradients() -> tuple[Tensor, ...]:
            self.objective.prepare(self.step / self.steps)
            with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
                terms = self.objective(batch)
            repeatable = torch.stack([loss for name, loss in terms.items() if name != "hvt"]).sum()
            return torch.autograd.grad(repeatable, list(weights.values()), materialize_grads=True)

        plain = gradients()
        # A GPU would spend most of a step waiting for small kernels to be launched, so they are replayed as a graph.
        replayed = self.device.type == "cuda" and self.config.accumulate == 1
        self.objective.compile(dynamic=False, mode="reduce-overhead" if replayed else "default")
        for name, expected, found in zip(weights, plain, gradients(), strict=True):
            if expected.ndim > 1 and (found - expected).norm() > _COMPILED_TOLERANCE * expected.norm():
                raise InputError(f"torch {torch.__version__} compiles a wrong gradient for {name}: use --no-compile")
        self.objective.load_state_dict(state)  # live norms have moved

    def _step_count(self) -> int:
        config = self.config
        if config.epochs and config.dataset == "simulator" and not config.scenes:
            raise InputError("the simulator has no epochs unless `scenes` is set: give `steps`")
        per_step = config.batch * config.accumulate * self.ranks
        return max(config.epochs * len(self.samples) // per_step, 1) if config.epochs else config.steps

    def run(self) -> dict[str, float]:
        """Take the steps that remain. The first process returns the held-out scores."""
        leads = self.rank == 0
        held_out = self._validation_samples() if leads else []
        scores: dict[str, float] = {}
        with contextlib.ExitStack() as stack:
            stack.callback(self._source.close)
            bar = stack.enter_context(tqdm(total=self.steps, initial=self.step, unit="step", disable=not leads))
            board = stack.enter_context(SummaryWriter(self.folder, purge_step=self.step + 1)) if leads else None
            while self.step < self.steps:
                terms = self._learn()
                bar.update()
                if board is None:
                    continue
                for name, value in terms.items():
                    board.add_scalar(f"loss/{name}", value, self.step)
                if self.step % self.config.save_every == 0 or self.step == self.steps:
                    self._save()
                    scores, picture = validate(self.network.eval(), held_out)
                    board.add_image("held_out", picture, self.step, dataformats="HW")
                    for name, value in scores.items():
                        board.add_scalar(f"held_out/{name}", value, self.step)
                    bar.set_postfix(scores)
        if leads and self.config.live_norms < 1 and not self.config.frozen_branches:
            restate_norms(self.network, held_out)
        return scores or (validate(self.network.eval(), held_out)[0] if leads else {})

    def write_model(self, results: dict) -> None:
        if self.rank == 0:
            scale = getattr(self.samples, "disparity_scale", 1.0)
            inherited = self.card.training.get("parent", {}).get("core_hours", 0)
            hours = round(inherited + self.ranks * (time.process_time() - self._cpu_origin_s) / 3600, 3)
            training = self.card.training | results | {"core_hours": hours}
            if self.device.type == "cuda":
                training["gpu"] = torch.cuda.get_device_name(self.device)
            if self.network.architecture.network == "compact":
                _round_kernels(self.network)
            card = dataclasses.replace(self.card, disparity_scale=scale, training=training)
            save_network(self.network, card, self.folder / MODEL_NAME)

    def _validation_samples(self) -> list[Sample]:
        count = min(self.config.validation_samples, len(self.held_out))
        samples = [self.held_out[int(index)] for index in np.linspace(0, len(self.held_out) - 1, count)]
        if self.config.without_previous >= 1:
            for sample in samples:
                sample["frame"][3:] = 0
        return samples

    def _learn(self) -> dict[str, float]:
        config = self.config
        self.objective.prepare(self.step / self.steps)
        torch.manual_seed(hash((config.seed, self.step, self.rank)))
        for remaining in reversed(range(config.accumulate)):
            batch = next(self._batches)
            waits = remaining and isinstance(self.module, DistributedDataParallel)
            with self.module.no_sync() if waits else contextlib.nullcontext():  # type: ignore[operator]
                with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
                    terms = self.module(batch)
                self.scaler.scale(torch.stack(list(terms.values())).sum() / config.accumulate).backward()
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self.objective.parameters(), config.clip or float("inf"))
        # FP16 overflows now and then. Clipping has spread that to every gradient, so all optimisers sit the step out.
        overflowed = self.scaler.is_enabled() and not norm.isfinite()
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate(config, self.step / self.steps)
            if not overflowed:
                optimizer.step()
            optimizer.zero_grad()
        self.scaler.update()
        if not (overflowed or norm.isfinite()):  # asked last, since the answer waits for the GPU
            raise InputError(f"training diverged at step {self.step}: start again with a lower `rate`")
        self.step += 1
        return {name: value.item() for name, value in terms.items()}

    def _save(self) -> None:
        state = {
            "config": dataclasses.asdict(self.config),
            "step": self.step,
            "cpu_s": time.process_time() - self._cpu_origin_s,
            "objective": self.objective.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "scaler": self.scaler.state_dict(),
        }
        with staged(self.folder / CHECKPOINT_NAME) as partial:
            torch.save(state, partial)

    def _restore(self) -> None:
        path = self.folder / CHECKPOINT_NAME
        if not path.exists():
            if (self.folder / MODEL_NAME).exists():
                raise InputError(f"{self.folder} already holds a model: name another folder")
            if self.config.classifier_from and self.config.cdea:
                self._take_classifier(Path(self.config.classifier_from) / CHECKPOINT_NAME)
            return
        state, now = torch.load(path, self.device, weights_only=True), dataclasses.asdict(self.config)
        if "cpu_s" not in state:
            raise InputError(f"{self.folder} holds a run of release 0.1.0: finish it there, or name another folder")
        changed = [key for key in now if key not in _MAY_CHANGE_ON_RESUME and now[key] != state["config"].get(key)]
        if changed:
            raise InputError(f"{self.folder} holds a run with another {', '.join(changed)}: name another folder")
        self.step = state["step"]
        self._cpu_origin_s -= state["cpu_s"]
        self.objective.load_state_dict(state["objective"])
        self.scaler.load_state_dict(state["scaler"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)

    def _take_classifier(self, path: Path) -> None:
        saved = torch.load(path, self.device, weights_only=True)["objective"]
        weights = {name.removeprefix("cdea."): value for name, value in saved.items() if name.startswith("cdea.")}
        if not weights:
            raise InputError(f"{path} has no domain classifier: that run had `cdea` off")
        self.objective.cdea.load_state_dict(weights)


def _round_kernels(network: torch.nn.Module) -> None:
    """To FP16, which is all that a GPU reads of them, and which a model file stores in half the space."""
    for weight in network.parameters():
        if weight.ndim > 1:
            weight.data = weight.data.half().float()


def _put_channels_last(network: torch.nn.Module) -> None:
    """`Module.to` takes one memory format, and this network has kernels of both two and three dimensions."""
    for weight in network.parameters():
        if weight.ndim > 3:
            weight.data = weight.data.movedim(1, -1).contiguous().movedim(-1, 1)
