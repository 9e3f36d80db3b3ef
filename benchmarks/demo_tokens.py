"""Regenerate models/demo-tokens.npz: the compressed encoder tokens of the demo's synthetic fields.

Run it after a change to the tokens, to the synthetic generators or to the demo's fields. It needs the
encoder.
"""

import hashlib
import json
from datetime import date
from pkgutil import resolve_name

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA

from benchmarks.common import report_result
from cellqc.core.resources import get_dashboard_directory
from cellqc.demo.culture_fields import list_plate_fields
from cellqc.demo.projects import list_labeled_images, list_week_fields
from cellqc.demo.tokens import TOKENS_FILE_NAME
from cellqc.encoders.field_tokens import FieldTokens, get_field_tokens, get_tokens_provenance
from cellqc.io.image_data import ImageData
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder, load_pretrained_segmenter
from cellqc.services.projects.templates import get_template

COMPONENT_COUNT, COARSE_CODEBOOK_SIZE, FINE_CODEBOOK_SIZE = 96, 1024, 256
# Patches sampled from each culture field to fit the codebooks. A single-colony image, which is seldom
# segmented, contributes a fifth as many.
PATCHES_PER_FIELD = 1000


def iter_demo_images():
    for field in [*list_plate_fields(), *list_week_fields(date.today())]:
        yield field.key, field.generate().pixels, PATCHES_PER_FIELD
    demo = get_template("colonies").demo
    for _, class_name, seed in list_labeled_images(demo):
        yield (
            f"{class_name}-{seed}",
            resolve_name(demo.generator_path)(class_name, seed, True)[0],
            PATCHES_PER_FIELD // 5,
        )


def flatten_tokens(tokens):
    return tokens.values.reshape(-1, tokens.values.shape[-1])


def fit_codebook(points, size):
    return MiniBatchKMeans(size, init="random", n_init=1, batch_size=4096, random_state=0).fit(points)


def main():
    rng, tokens_by_field, sampled_tokens = np.random.default_rng(0), {}, []
    for name, pixels, patch_count in iter_demo_images():
        tokens_by_field[name] = get_field_tokens(ImageData.from_array(pixels), get_pretrained_encoder())
        sampled_tokens.append(rng.permutation(flatten_tokens(tokens_by_field[name]))[:patch_count])
    pca = PCA(COMPONENT_COUNT, svd_solver="covariance_eigh")
    points = pca.fit_transform(np.concatenate(sampled_tokens, dtype=np.float32))
    coarse_codebook = fit_codebook(points, COARSE_CODEBOOK_SIZE)
    fine_codebook = fit_codebook(
        points - coarse_codebook.cluster_centers_[coarse_codebook.labels_], FINE_CODEBOOK_SIZE
    )
    arrays = {
        "axes": pca.components_.astype(np.float16),
        "centre": pca.mean_,
        "coarse": coarse_codebook.cluster_centers_.astype(np.float16),
        "fine": fine_codebook.cluster_centers_.astype(np.float16),
    }
    agreements = []
    for name, tokens in tokens_by_field.items():
        points = pca.transform(flatten_tokens(tokens).astype(np.float32))
        coarse_codes = coarse_codebook.predict(points)
        fine_codes = fine_codebook.predict(points - coarse_codebook.cluster_centers_[coarse_codes])
        codes = np.stack([coarse_codes, fine_codes, tokens.visible.ravel()]).astype(np.uint16)
        arrays[f"field {name}"] = codes.reshape(3, *tokens.visible.shape)
        reconstructed = pca.inverse_transform(
            coarse_codebook.cluster_centers_[coarse_codes] + fine_codebook.cluster_centers_[fine_codes]
        )
        decoded_tokens = FieldTokens(reconstructed.reshape(tokens.values.shape), tokens.visible, tokens.shape)
        predicted_classes = [
            load_pretrained_segmenter().predict_log_probabilities(token_grid).argmax(axis=2)
            for token_grid in (tokens, decoded_tokens)
        ]
        agreements.append(np.mean(predicted_classes[0] == predicted_classes[1]))
    header = {
        "edition": hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()[:12],
        "tokens": get_tokens_provenance(get_pretrained_encoder()),
        "shapes": {name: tokens.shape for name, tokens in tokens_by_field.items()},
    }
    path = get_dashboard_directory() / "models" / TOKENS_FILE_NAME
    np.savez_compressed(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    report_result("Fields", len(tokens_by_field))
    report_result("Megabytes", path.stat().st_size / 1e6)
    report_result(
        "Patches that the built-in map reads as it does the encoder's own", float(np.mean(agreements))
    )


if __name__ == "__main__":
    main()
