"""An exported ONNX file back into PyTorch, so that the shipped models can be fine-tuned."""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from .export import HALF_SUFFIX


def read_metadata(path: Path) -> dict[str, str]:
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    if "backbone" not in metadata:
        raise SystemExit(f"{path} was not made by these scripts, so they cannot go on from it: leave --start out")
    return metadata


@torch.no_grad()
def restore(network: nn.Module, path: Path, samples: Tensor) -> None:
    """Export folds each batch norm into its convolution. This unfolds them, measuring their statistics
    on `samples`, so that the network answers as the file does and can learn again."""
    graph = onnx.load(path).graph
    stored = {
        weights.name.removesuffix(HALF_SUFFIX): torch.from_numpy(numpy_helper.to_array(weights).astype("float32"))
        for weights in graph.initializer
    }
    stored |= {n.output[0]: stored[n.input[0]] for n in graph.node if n.op_type == "Identity" and n.input[0] in stored}
    network.load_state_dict(stored, strict=False)
    # The file lists its convolutions in the order that they run.
    convolutions = (node for node in graph.node if node.op_type == "Conv")
    folded_biases: list[Tensor] = []

    def fill_convolution(layer: nn.Conv2d, _: tuple[Tensor]) -> None:
        weight, bias = next(convolutions).input[1:]
        layer.weight.copy_(stored[weight])
        if layer.bias is None:
            folded_biases.append(stored[bias].to(samples.device))

    def fill_norm(layer: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
        layer.running_mean, layer.running_var = mean, variance
        layer.weight.copy_((variance + layer.eps).sqrt())
        layer.bias.copy_(mean + folded_biases.pop())

    hooks = [m.register_forward_pre_hook(fill_convolution) for m in network.modules() if isinstance(m, nn.Conv2d)]
    hooks += [m.register_forward_pre_hook(fill_norm) for m in network.modules() if isinstance(m, nn.BatchNorm2d)]
    network.eval()(samples)
    for hook in hooks:
        hook.remove()
