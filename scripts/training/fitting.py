"""The training loop that both networks share: phases, early stopping and resuming."""

import argparse
import copy
import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

# Validations over a whole run.
CHECKS = 16
# A phase ends early after this many checks with no better validation loss. Only its second half counts: until the
# learning rate falls, the loss wanders.
PATIENCE = 5
WARM_UP_SHARE = 0.04
# The backbone learns more slowly than the new layers, to keep what ImageNet taught it.
BACKBONE_PACE = 0.35


@dataclass
class Phase:
    name: str
    # Of the whole run's steps.
    share: float
    learning_rate: float
    batch_loss: Callable[[], Tensor]
    validation_loss: Callable[[], float]
    frozen: nn.Module | None = None


@dataclass
class Plan:
    """A phase ends when its steps or its seconds run out."""

    steps: int
    seconds: float
    checks: int
    learning_rate: float


def add_arguments(parser: argparse.ArgumentParser, backbone: str, steps: int, batch: int) -> None:
    parser.add_argument("--out", type=Path, required=True, help="the ONNX file; its checkpoint goes beside it")
    parser.add_argument(
        "--start", type=Path, help="an ONNX file from these scripts to fine-tune, such as a shipped one"
    )
    parser.add_argument("--backbone", default=backbone, help="a timm name (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=steps, help="over all phases (default: %(default)s)")
    parser.add_argument("--minutes", type=float, default=math.inf, help="shortens the schedule to end in this time")
    parser.add_argument("--batch", type=int, default=batch, help="pictures a step (default: %(default)s)")
    parser.add_argument("--rate", type=float, default=1.0, help="multiplies every learning rate")
    parser.add_argument("--seed", type=int, default=0)


def choose_device(seed: int) -> torch.device:
    torch.manual_seed(seed)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    native = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


class WideDepthwise(nn.Conv2d):
    """On a CPU, PyTorch takes over ten times as long to train these in bfloat16 as in float32."""

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype != torch.bfloat16 or input.is_cuda:
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).bfloat16()


def lay_out_for_speed(network: nn.Module) -> None:
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.groups > 1 and layer.kernel_size[0] > 3:
            layer.__class__ = WideDepthwise


def fit(network: nn.Module, phases: list[Phase], arguments: argparse.Namespace) -> None:
    """Leaves the last phase's best weights in `network`. Run again, it goes on from its checkpoint."""
    lay_out_for_speed(network)
    checkpoint: Path = arguments.out.with_suffix(".checkpoint")
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    state: dict[str, Any] = {"phase": 0}
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu")
        network.load_state_dict(state["network"])
        # Otherwise it would see the batches of its first steps again.
        torch.manual_seed(arguments.seed + 1 + state.get("step", 0))
        print(f"Resuming from {checkpoint}; delete it to start afresh")

    def save() -> None:
        torch.save({**state, "network": network.state_dict()}, checkpoint.with_suffix(".saving"))
        checkpoint.with_suffix(".saving").replace(checkpoint)

    for index, phase in list(enumerate(phases))[state["phase"] :]:
        share = phase.share / sum(phase.share for phase in phases)
        steps, checks = math.ceil(arguments.steps * share), math.ceil(min(CHECKS, arguments.steps / 2) * share)
        plan = Plan(steps, arguments.minutes * 60 * share, checks, phase.learning_rate * arguments.rate)
        run_phase(network, phase, plan, state, save)
        state = {"phase": index + 1}
        save()


def run_phase(network: nn.Module, phase: Phase, plan: Plan, state: dict[str, Any], save: Callable[[], None]) -> None:
    network.requires_grad_(True)
    if phase.frozen:
        phase.frozen.requires_grad_(False)
    learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups = [
        {
            "params": [p for name, p in network.named_parameters() if ("backbone" in name, p.ndim > 1) == kind],
            "pace": BACKBONE_PACE if kind[0] else 1.0,
            "weight_decay": 0.03 if kind[1] else 0.0,
        }
        for kind in itertools.product((False, True), repeat=2)
    ]
    optimiser = torch.optim.AdamW(groups)
    if "optimiser" in state:
        optimiser.load_state_dict(state["optimiser"])
    else:
        state.update(step=0, spent=0.0, checks=0, stale=0, best_loss=math.inf)
    began = time.monotonic() - state["spent"]
    with tqdm(desc=phase.name, total=plan.steps, initial=state["step"], disable=None) as bar:
        while state["checks"] < plan.checks and state["stale"] < PATIENCE:
            network.train()
            if phase.frozen:
                phase.frozen.eval()
            until = (state["checks"] + 1) / plan.checks
            while (done := max(state["step"] / plan.steps, (time.monotonic() - began) / plan.seconds)) < until:
                for group in optimiser.param_groups:
                    group["lr"] = (
                        group["pace"]
                        * plan.learning_rate
                        * min((done + 0.002) / WARM_UP_SHARE, 1)
                        * (0.505 + 0.495 * math.cos(math.pi * done))
                    )
                optimiser.zero_grad()
                torch.autograd.backward(phase.batch_loss())
                nn.utils.clip_grad_norm_(learning, 5.0)
                optimiser.step()
                state["step"] += 1
                bar.update()
            network.eval()
            with torch.no_grad():
                loss = phase.validation_loss()
            if not math.isfinite(loss):
                raise SystemExit("training diverged: delete the checkpoint and try a lower --rate")
            state["stale"] += until > 0.5
            if loss < state["best_loss"]:
                state.update(best_loss=loss, best=copy.deepcopy(network.state_dict()), stale=0)
            state.update(checks=state["checks"] + 1, spent=time.monotonic() - began, optimiser=optimiser.state_dict())
            bar.write(f"{phase.name}: step {state['step']}, validation loss {loss:.4f}")
            save()
    network.load_state_dict(state["best"])
