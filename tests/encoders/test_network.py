import cv2
import numpy as np
import pytest
from safetensors.numpy import load
from scipy.special import erf, softmax

from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.encoders.base import encode_patches, get_encoder
from cellqc.encoders.dinov2 import network, weights
from cellqc.encoders.dinov2.sizes import OUTPUT_LAYERS
from tests.conftest import skip_if_download_fails


@pytest.fixture(scope="module")
def published_weights():
    with skip_if_download_fails():
        return weights.read_weights()


def iter_reference_tokens(tensors, view):
    """Yield each output layer's tokens from a floating-point implementation of the published architecture."""

    def apply_linear(x, name):
        return (
            x @ tensors[f"{name}.weight"].reshape(len(tensors[f"{name}.bias"]), -1).T
            + tensors[f"{name}.bias"]
        )

    def apply_layer_norm(x, name):
        standardized = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return standardized * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    pixels = ((view / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype(np.float32)
    patches = pixels.reshape(16, 14, 16, 14, 3).transpose(0, 2, 4, 1, 3).reshape(256, -1)
    positions = tensors["embeddings.position_embeddings"][0]
    position_planes = [
        cv2.resize(plane, (16, 16), interpolation=cv2.INTER_CUBIC)
        for plane in positions[1:].T.reshape(-1, 37, 37)
    ]
    x = np.vstack(
        [tensors["embeddings.cls_token"][0], apply_linear(patches, "embeddings.patch_embeddings.projection")]
    )
    x += np.vstack([positions[:1], np.reshape(position_planes, (-1, 256)).T])
    for layer_index in range(max(OUTPUT_LAYERS)):
        layer_name = f"encoder.layer.{layer_index}"
        q, k, v = (
            apply_linear(
                apply_layer_norm(x, f"{layer_name}.norm1"),
                f"{layer_name}.attention.attention.{projection_name}",
            )
            .reshape(257, -1, 64)
            .swapaxes(0, 1)
            for projection_name in ("query", "key", "value")
        )
        attended = (softmax(q @ k.swapaxes(1, 2) / 8, -1) @ v).swapaxes(0, 1).reshape(257, -1)
        x = (
            x
            + apply_linear(attended, f"{layer_name}.attention.output.dense")
            * tensors[f"{layer_name}.layer_scale1.lambda1"]
        )
        hidden = apply_linear(apply_layer_norm(x, f"{layer_name}.norm2"), f"{layer_name}.mlp.fc1")
        x = (
            x
            + apply_linear(hidden * (1 + erf(hidden / 2**0.5)) / 2, f"{layer_name}.mlp.fc2")
            * tensors[f"{layer_name}.layer_scale2.lambda1"]
        )
        if layer_index + 1 in OUTPUT_LAYERS:
            yield apply_layer_norm(x, "layernorm")


def test_encode_matches_floating_point_reference(published_weights, encoder):
    view = np.dstack([generate_colony_field("bad", 0, (224, 224)).pixels] * 3) * [1.0, 0.9, 0.8]
    for actual, expected in zip(
        encoder.encode(view), iter_reference_tokens(load(published_weights), view), strict=True
    ):
        assert np.vdot(actual, expected) / np.linalg.norm(actual) / np.linalg.norm(expected) > 0.99


def test_encode_patches_preserves_positions_in_non_square_view(encoder):
    view = np.full((56, 98, 3), 120.0)
    view[14:28, 70:84] = np.random.default_rng(0).uniform(0, 255, (14, 14, 1))
    tokens = encode_patches(encoder, view)[..., :384]
    distances_from_median = np.linalg.norm(tokens - np.median(tokens, axis=(0, 1)), axis=2)
    assert np.unravel_index(distances_from_median.argmax(), distances_from_median.shape) == (1, 5)


def test_install_hashes_once_and_provenance_needs_no_file(encoder, monkeypatch):
    path = encoder.install()
    monkeypatch.setattr(network, "compute_file_hash", None)
    assert encoder.install() == path
    assert get_encoder("base").provenance != encoder.provenance
