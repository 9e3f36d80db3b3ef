"""Conversion of the published DINOv2 tensors to an ONNX graph with quantized weights."""

from base64 import b64encode
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from cellqc.encoders.dinov2.sizes import HEAD_WIDTH, OUTPUT_LAYERS, PATCH_SIZE

_RUNTIME_DOMAIN = "com.microsoft"
_RUNTIME_OPERATORS = {"DynamicQuantizeMatMul", "MultiHeadAttention", "Gelu"}
# Seven bits: with eight, processors without VNNI saturate and give different results.
_MAX_QUANTIZED_WEIGHT = 63
_PIXEL_MEAN, _PIXEL_SD = np.array([0.485, 0.456, 0.406]) * 255, np.array([0.229, 0.224, 0.225]) * 255


class _GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_node(
        self, operator: str, *inputs: str | np.ndarray, output_count: int = 1, **attributes: Any
    ) -> Any:
        input_names = [
            node_input if isinstance(node_input, str) else self._add_constant(node_input)
            for node_input in inputs
        ]
        output_names = [f"n{len(self.nodes)}_{index}" for index in range(output_count)]
        domain = _RUNTIME_DOMAIN if operator in _RUNTIME_OPERATORS else ""
        self.nodes.append(helper.make_node(operator, input_names, output_names, domain=domain, **attributes))
        return output_names[0] if output_count == 1 else output_names

    def add_linear(self, tokens: str, weight: np.ndarray, bias: np.ndarray) -> str:
        quantization_scale = np.maximum(np.abs(weight).max(axis=1), 1e-12) / _MAX_QUANTIZED_WEIGHT
        quantized_weight = np.rint(weight.T / quantization_scale).astype(np.int8)
        return self.add_node("DynamicQuantizeMatMul", tokens, quantized_weight, quantization_scale, "", bias)

    def _add_constant(self, array: np.ndarray) -> str:
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name


def build_graph(tensors: dict[str, np.ndarray]) -> bytes:
    """Return the serialized graph. Its inputs are RGB `patches` on 0–255 and their `positions`; its output
    is the tokens of `OUTPUT_LAYERS`.
    """
    graph, width = _GraphBuilder(), tensors["embeddings.cls_token"].shape[-1]

    def get_weight_and_bias(name: str) -> tuple[np.ndarray, np.ndarray]:
        return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def add_norm_and_linear(tokens: str, norm_name: str, weight: np.ndarray, bias: np.ndarray) -> str:
        # Splitting the norm's gain between activations and weights reduces the range of both before
        # quantization.
        gain, shift = get_weight_and_bias(norm_name)
        migrated_gain = np.sqrt(np.abs(gain) + 1e-3)
        normalized = graph.add_node("LayerNormalization", tokens, gain / migrated_gain, epsilon=1e-6)
        return graph.add_linear(normalized, weight * migrated_gain, bias + weight @ shift)

    def add_branch(tokens: str, branch: str, name: str, scale_name: str) -> str:
        (weight, bias), layer_scale = get_weight_and_bias(name), tensors[f"{scale_name}.lambda1"]
        return graph.add_node(
            "Add", tokens, graph.add_linear(branch, weight * layer_scale[:, None], bias * layer_scale)
        )

    # The input scaling is folded into the patch projection.
    weight, bias = get_weight_and_bias("embeddings.patch_embeddings.projection")
    weight = weight.transpose(0, 2, 3, 1) / _PIXEL_SD
    bias = bias - (weight * _PIXEL_MEAN).sum(axis=(1, 2, 3))
    patches = graph.add_node("Add", graph.add_node("MatMul", "patches", weight.reshape(width, -1).T), bias)
    positions = tensors["embeddings.position_embeddings"]
    class_token = tensors["embeddings.cls_token"] + positions[:, :1]
    tokens = graph.add_node("Concat", class_token, graph.add_node("Add", patches, "positions"), axis=1)
    output_tokens = []
    for layer_index in range(max(OUTPUT_LAYERS)):
        layer_name = f"encoder.layer.{layer_index}"
        projections = [
            get_weight_and_bias(f"{layer_name}.attention.attention.{projection_name}")
            for projection_name in ("query", "key", "value")
        ]
        weight, bias = (np.concatenate(arrays) for arrays in zip(*projections, strict=True))
        projected = add_norm_and_linear(tokens, f"{layer_name}.norm1", weight, bias)
        query_key_value = graph.add_node("Split", projected, output_count=3, axis=2, num_outputs=3)
        attended = graph.add_node("MultiHeadAttention", *query_key_value, num_heads=width // HEAD_WIDTH)
        tokens = add_branch(
            tokens, attended, f"{layer_name}.attention.output.dense", f"{layer_name}.layer_scale1"
        )
        hidden = graph.add_node(
            "Gelu",
            add_norm_and_linear(tokens, f"{layer_name}.norm2", *get_weight_and_bias(f"{layer_name}.mlp.fc1")),
        )
        tokens = add_branch(tokens, hidden, f"{layer_name}.mlp.fc2", f"{layer_name}.layer_scale2")
        if layer_index + 1 in OUTPUT_LAYERS:
            output_tokens.append(
                graph.add_node("LayerNormalization", tokens, *get_weight_and_bias("layernorm"), epsilon=1e-6)
            )
    output = graph.add_node("Concat", *output_tokens, axis=0)
    inputs = [
        helper.make_tensor_value_info(
            "patches", TensorProto.FLOAT, [1, "patches", PATCH_SIZE * PATCH_SIZE * 3]
        ),
        helper.make_tensor_value_info("positions", TensorProto.FLOAT, [1, "patches", width]),
    ]
    outputs = [
        helper.make_tensor_value_info(output, TensorProto.FLOAT, [len(OUTPUT_LAYERS), "tokens", width])
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "dinov2", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid(_RUNTIME_DOMAIN, 1)],
        ir_version=9,
    )
    # Resizing the position grid is too slow to do for every view, so the caller does it once.
    helper.set_model_props(model, {"positions": b64encode(positions[0, 1:].tobytes()).decode()})
    return model.SerializeToString()
