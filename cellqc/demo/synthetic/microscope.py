"""Simulate phase-contrast, brightfield or oblique imaging of a synthetic thickness map."""

from typing import Literal

import cv2
import numpy as np

from cellqc.demo.synthetic.optics import Shape, blur, generate_smooth_noise, simulate_camera

Illumination = Literal["phase", "brightfield", "oblique"]
# Above this thickness the phase shift is so large that the contrast reverses and objects appear bright.
PHASE_REVERSAL_THICKNESS = 1.5


def simulate_microscope_image(
    rng: np.random.Generator,
    thickness: np.ndarray,
    illumination: Illumination,
    color: bool,
    artifact_level: float,
) -> np.ndarray:
    """Return an 8-bit image, RGB if `color` is true and else grayscale.

    `artifact_level`, from 0 to 1, adds debris, dust, scratches and a rough coating.
    """
    shape = thickness.shape
    thickness = (
        thickness
        + _generate_debris(rng, shape, artifact_level)
        + artifact_level * _generate_surface_defects(rng, shape)
    )
    gray = simulate_camera(
        rng,
        _compute_contrast(rng, thickness, illumination) + artifact_level * _generate_dust_shadows(rng, shape),
    )
    if not color:
        return gray
    # The medium's dye tints the field, and thick cells are a little yellow.
    color_cast = rng.uniform(0.8, 1.15, 3).astype(np.float32)
    yellow_tint = blur(thickness, 2)[..., None] * np.array([0.03, 0.01, -0.05], np.float32)
    return np.clip(gray[..., None] * (color_cast + yellow_tint), 0, 255).astype(np.uint8)


def _compute_contrast(
    rng: np.random.Generator, thickness: np.ndarray, illumination: Illumination
) -> np.ndarray:
    if illumination == "phase":
        surround = rng.uniform(0.88, 1) * blur(thickness, rng.uniform(2.5, 7))
        relief = np.minimum(thickness, PHASE_REVERSAL_THICKNESS) - surround
        glare = rng.uniform(1, 3.5) * np.clip(thickness - PHASE_REVERSAL_THICKNESS + 0.3, 0, 0.7)
        contrast = np.tanh(glare - rng.uniform(0.8, 1.3) * relief)
        # The phase ring dims the background, so bright contrast has a wider range than dark contrast.
        return np.where(contrast > 0, 0.9, rng.uniform(0.45, 0.8)).astype(np.float32) * contrast
    defocus = rng.choice([-1.0, 1.0]) * rng.uniform(0.4, 0.9)
    contrast = (
        float(defocus) * (blur(thickness, 0.8) - blur(thickness, rng.uniform(1.5, 2.5))) - 0.04 * thickness
    )
    if illumination == "oblique":
        angle, smoothed = rng.uniform(0, 2 * np.pi), blur(thickness, 1)
        gradient_x, gradient_y = (cv2.Sobel(smoothed, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
        contrast = 0.3 * contrast + float(np.cos(angle)) * gradient_x + float(np.sin(angle)) * gradient_y
    return contrast


def _generate_debris(rng: np.random.Generator, shape: Shape, artifact_level: float) -> np.ndarray:
    specks = np.zeros(shape, np.float32)
    for row, column in rng.integers(
        shape, size=(rng.poisson(artifact_level * specks.size * 2.5e-4), 2)
    ).tolist():
        cv2.circle(specks, (column, row), int(rng.choice([0, 1, 1, 2, 3])), rng.uniform(0.3, 4), -1)
    return blur(specks, 0.7)


def _generate_surface_defects(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    scratches = np.zeros(shape, np.float32)
    for _ in range(rng.poisson(1.5)):
        start, stop = rng.integers(shape[::-1], size=(2, 2)).tolist()
        cv2.line(scratches, start, stop, rng.uniform(-0.25, 0.25), int(rng.integers(1, 3)))
    return blur(scratches, 0.8) + rng.uniform(0, 0.025) * generate_smooth_noise(
        rng, shape, rng.uniform(2, 12)
    )


def _generate_dust_shadows(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Return the shadows of out-of-focus particles on the lid or in the optics."""
    disks = np.zeros(shape, np.float32)
    for row, column in rng.integers(shape, size=(rng.poisson(disks.size * 1.5e-5), 2)).tolist():
        cv2.circle(disks, (column, row), int(rng.integers(5, 30)), rng.normal(-0.03, 0.08), -1)
    return 1.6 * blur(disks, 2) - blur(disks, 4) + 0.02 * generate_smooth_noise(rng, shape, 70)
