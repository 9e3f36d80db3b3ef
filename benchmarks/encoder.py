"""The encoder against PyTorch on one thread. Needs `torch` and `transformers`, which CellQC does not."""

import numpy as np
import torch
from transformers import Dinov2Model

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result
from cellqc.encoders.dinov2.network import Dinov2Encoder
from cellqc.encoders.dinov2.sizes import CHECKPOINTS, OUTPUT_LAYERS
from cellqc.encoders.tiling import create_views
from cellqc.io.region import Region
from tests.image_loading import load_first_field

if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    model = Dinov2Model.from_pretrained(CHECKPOINTS["small"].repository).eval()
    # PyTorch runs only the layers that CellQC does.
    model.encoder.layer = model.encoder.layer[: max(OUTPUT_LAYERS)]
    encoder = Dinov2Encoder("small")
    dataset_names = ("virus-kylberg", "pap-herlev", "ucsd-ipsc-monolayer", "allen-ipsc-colonies")
    paths = [
        path
        for dataset_name in dataset_names
        for path in sorted((DATA_DIRECTORY / dataset_name).glob("*/*"))[::8][:3]
    ]
    views = [
        view.pixels
        for path in paths
        for view in create_views(Region(load_first_field(path)), 4, encoder.patch_size)[:4]
    ]
    normalized_views = (np.array(views) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    batch = torch.tensor(normalized_views, dtype=torch.float32).permute(0, 3, 1, 2).contiguous()

    def run_pytorch(batch_size):
        return [
            model(pixel_values=minibatch, output_hidden_states=True).hidden_states
            for minibatch in batch.split(batch_size)
        ]

    cellqc_tokens = np.array([encoder.encode(view) for view in views])
    pytorch_tokens = np.array(
        [[model.layernorm(states[layer])[0].numpy() for layer in OUTPUT_LAYERS] for states in run_pytorch(1)]
    )
    cosines = (cellqc_tokens * pytorch_tokens).sum(axis=(2, 3)) / np.sqrt(
        (cellqc_tokens**2).sum(axis=(2, 3)) * (pytorch_tokens**2).sum(axis=(2, 3))
    )
    report_result(
        f"Cosine to PyTorch over {len(views)} views and 4 layers: mean", float(cosines.mean()), "0.99"
    )
    report_result("Cosine: least", float(cosines.min()), "0.99")
    cellqc_seconds = measure_min_time(lambda: [encoder.encode(view) for view in views]) / len(views)
    pytorch_seconds = min(measure_min_time(lambda size=size: run_pytorch(size)) for size in (1, 4)) / len(
        views
    )
    report_result("ms a view: CellQC", cellqc_seconds * 1000)
    report_result("ms a view: PyTorch eager, at its better batch size", pytorch_seconds * 1000)
    report_result("Speed-up", pytorch_seconds / cellqc_seconds, "2")
