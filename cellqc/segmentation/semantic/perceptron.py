"""The two small networks bundled with the package: the token head and the edge network."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
from safetensors.numpy import load, save

from cellqc.encoders.precision import to_float32

WEIGHTS_DIRECTORY = files(__package__) / "weights"
# Rows are processed in batches, so that memory does not grow with the image.
_BATCH_SIZE = 512


@dataclass(frozen=True, eq=False)
class Perceptron:
    """Layers of (weights, bias), with a ReLU between consecutive layers."""

    layers: tuple[tuple[np.ndarray, np.ndarray], ...]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """The logits for each vector along the last axis of `inputs`."""
        rows = inputs.reshape(-1, inputs.shape[-1])
        logits = np.empty((len(rows), len(self.layers[-1][1])), np.float32)
        for start in range(0, len(rows), _BATCH_SIZE):
            activations = to_float32(rows[start : start + _BATCH_SIZE])
            for weights, bias in self.layers[:-1]:
                activations = activations @ weights
                activations += bias
                np.maximum(activations, 0, out=activations)
            logits[start : start + _BATCH_SIZE] = activations @ self.layers[-1][0] + self.layers[-1][1]
        return logits.reshape(*inputs.shape[:-1], logits.shape[-1])

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()

    def to_bytes(self) -> bytes:
        tensors: dict[str, np.ndarray] = {}
        for layer_index, (weights, bias) in enumerate(self.layers):
            tensors |= {
                f"weights{layer_index}": weights.astype(np.float16, order="C"),
                f"bias{layer_index}": bias,
            }
        return save(tensors)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Perceptron":
        tensors = load(data)
        layer_indices = range(len(tensors) // 2)
        return cls(
            tuple(
                (tensors[f"weights{index}"].astype(np.float32), tensors[f"bias{index}"])
                for index in layer_indices
            )
        )


@cache
def load_bundled_network(name: str) -> Perceptron:
    return Perceptron.from_bytes((WEIGHTS_DIRECTORY / f"{name}.safetensors").read_bytes())
