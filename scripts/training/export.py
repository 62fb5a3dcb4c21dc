"""A trained network to a checked ONNX file."""

import copy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

# TensorRT 10.3 on JetPack 6 reads this opset, and so do both CPU engines.
OPSET = 17
# Smaller tensors hold biases and constants: little to save, and precision to lose.
SMALLEST_HALVED = 1024
HALF_SUFFIX = ".half"


def store_weights_as_halves(model: onnx.ModelProto) -> None:
    """Halves the file. Every runtime folds the casts when it loads, and computes in FP32."""
    for weights in model.graph.initializer:
        values = numpy_helper.to_array(weights)
        if values.dtype == np.float32 and values.size >= SMALLEST_HALVED:
            name, half_name = weights.name, weights.name + HALF_SUFFIX
            weights.CopyFrom(numpy_helper.from_array(values.astype(np.float16), half_name))
            model.graph.node.insert(0, helper.make_node("Cast", [half_name], [name], to=TensorProto.FLOAT))


def export(network: nn.Module, samples: Tensor, open_axes: dict[int, str], metadata: dict[str, str], to: Path) -> None:
    """Writes `to` only if ONNX Runtime answers the samples as PyTorch does."""
    network = copy.deepcopy(network).cpu().to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    samples = samples.cpu().contiguous()
    draft = to.with_suffix(".draft")
    torch.onnx.export(
        network,
        (samples,),
        draft,
        input_names=["images"],
        output_names=["output"],
        dynamic_axes={"images": open_axes},
        opset_version=OPSET,
        dynamo=False,
    )
    model = onnx.load(draft)
    store_weights_as_halves(model)
    helper.set_model_props(model, metadata)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, draft)
    with torch.no_grad():
        expected = network(samples).numpy()
    answered = onnxruntime.InferenceSession(draft).run(None, {"images": samples.numpy()})[0]
    # Each output channel is measured on its own scale: confidences would vanish beside pixels.
    other_axes = (0, *range(2, expected.ndim)) if expected.ndim > 2 else None
    error = float((np.abs(answered - expected).mean(other_axes) / (np.abs(expected).mean(other_axes) + 1e-3)).max())
    if not error < 0.03:
        raise SystemExit(f"{draft} answers {error:.1%} away from the trained network, so it was not kept as {to}")
    draft.replace(to)
