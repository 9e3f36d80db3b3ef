"""DINOv2 inference with ONNX Runtime. The weights are converted once and cached for offline use."""

import hashlib
import os
import threading
from base64 import b64decode
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import platformdirs
from filelock import FileLock

from cellqc.core.filesystem import compute_file_hash, write_atomically
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.encoders.dinov2.sizes import CHECKPOINTS, OUTPUT_LAYERS, PATCH_SIZE
from cellqc.encoders.dinov2.weights import read_weights

_GRAPH_VERSION = 1
_SESSION_LOCK = threading.Lock()


@dataclass(frozen=True)
class Dinov2Encoder:
    """An `Encoder`. `size` is a key of `CHECKPOINTS`."""

    size: str

    @property
    def patch_size(self) -> int:
        return PATCH_SIZE

    @property
    def layer_count(self) -> int:
        return len(OUTPUT_LAYERS)

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            "weights": CHECKPOINTS[self.size].sha256,
            "layers": list(OUTPUT_LAYERS),
            "graph": _GRAPH_VERSION,
        }

    @property
    def download_megabytes(self) -> int:
        return CHECKPOINTS[self.size].megabytes

    def encode(self, view: np.ndarray) -> np.ndarray:
        # Views are never batched: dynamic quantization takes its scale from the whole input.
        row_count, column_count = (side // PATCH_SIZE for side in view.shape[:2])
        patches = (
            view.reshape(row_count, PATCH_SIZE, column_count, PATCH_SIZE, 3)
            .swapaxes(1, 2)
            .astype(np.float32, order="C")
        )
        with _SESSION_LOCK:
            session = _load_session(self)
        inputs = {
            "patches": patches.reshape(1, row_count * column_count, -1),
            "positions": _compute_position_embeddings(self, row_count, column_count),
        }
        return session.run(None, inputs)[0]

    def is_installed(self) -> bool:
        return bool(self._list_graph_files())

    def install(
        self, weights_directory: Path | None = None, progress: ProgressCallback = ignore_progress
    ) -> Path:
        with FileLock(get_cache_directory() / "install.lock"):
            # The file name contains its hash, so that a corrupt file is detected and rebuilt.
            for path in self._list_graph_files():
                stat = path.stat()
                if _is_intact(path, stat.st_size, stat.st_mtime_ns):
                    return path
                path.unlink()
            from safetensors.numpy import load

            from cellqc.encoders.dinov2.graph import build_graph

            graph = build_graph(load(read_weights(self.size, weights_directory, progress)))
            path = get_cache_directory() / self._format_file_name(hashlib.sha256(graph).hexdigest())
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(graph)
            return path

    def _list_graph_files(self) -> list[Path]:
        return list(get_cache_directory().glob(self._format_file_name("*")))

    def _format_file_name(self, digest: str) -> str:
        return f"dinov2-{self.size}-{_GRAPH_VERSION}-{digest}.onnx"


def get_cache_directory() -> Path:
    return Path(os.environ.get("CELLQC_CACHE") or platformdirs.user_cache_dir("cellqc"))


@cache
def _is_intact(path: Path, size_bytes: int, mtime_ns: int) -> bool:
    """Return whether the file's hash matches its name. `size_bytes` and `mtime_ns` only invalidate the
    cache.
    """
    return path.stem.endswith(compute_file_hash(path))


@cache
def _load_session(encoder: Dinov2Encoder) -> Any:
    import onnxruntime

    # The Windows event log ignores ORT_DISABLE_TELEMETRY.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Images are processed in parallel instead, which scales better.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(encoder.install(), options, providers=["CPUExecutionProvider"])


@cache
def _compute_position_embeddings(encoder: Dinov2Encoder, row_count: int, column_count: int) -> np.ndarray:
    embedding_bytes = b64decode(_load_session(encoder).get_modelmeta().custom_metadata_map["positions"])
    planes = np.frombuffer(embedding_bytes, np.float32).reshape(37, 37, -1).transpose(2, 0, 1).copy()
    resized = np.stack(
        [cv2.resize(plane, (column_count, row_count), interpolation=cv2.INTER_CUBIC) for plane in planes]
    )
    return np.ascontiguousarray(resized.reshape(1, len(planes), -1).swapaxes(1, 2))
