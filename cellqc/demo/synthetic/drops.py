"""Synthetic crystallisation drops, with the protein labelled by a trace of green fluorescent dye."""

import cv2
import numpy as np

from cellqc.demo.synthetic import optics
from cellqc.demo.synthetic.optics import Shape

OUTCOMES = ("non-crystals", "likely leads", "crystals")


def generate_drop_field(outcome: str, seed: int, shape: Shape = (360, 480)) -> np.ndarray:
    """Generate a uint8 RGB image of a drop.

    Any drop may contain precipitate. Likely leads add bright grains, and crystals add plates or needles.
    """
    rng = np.random.default_rng([seed, OUTCOMES.index(outcome)])
    radius = min(shape) * rng.uniform(0.36, 0.46)
    center = complex(shape[1], shape[0]) / 2 + complex(*rng.normal(0, 0.02 * min(shape), 2))
    radial_distance = np.abs(np.arange(shape[1]) + 1j * np.arange(shape[0])[:, None] - center) / radius
    radial_distance += 0.02 * optics.generate_smooth_noise(rng, shape, radius / 2)
    depth = np.sqrt(np.clip(1 - radial_distance**2, 0, 1))
    fluorescence = rng.uniform(0.12, 0.25) * depth + 0.1 * np.exp(-(((radial_distance - 1) / 0.02) ** 2))
    if rng.random() < 0.55:
        precipitate = np.clip(optics.generate_smooth_noise(rng, shape, rng.uniform(25, 60)) + 0.4, 0, 1.5)
        fluorescence += (
            rng.uniform(0.05, 0.2)
            * depth
            * precipitate
            * (1 + 0.35 * optics.generate_smooth_noise(rng, shape, 3))
        )
    solids = np.zeros(shape, np.uint8)
    grain_count = int(rng.integers(12, 110)) if outcome == "likely leads" else rng.poisson(4)
    for position in _sample_points_in_drop(rng, center, radius, grain_count):
        pixel_position = int(position.real), int(position.imag)
        cv2.circle(
            solids, pixel_position, int(rng.integers(1, 5)), int(rng.integers(50, 140)), -1, cv2.LINE_AA
        )
    for position in _sample_points_in_drop(
        rng, center, radius, int(rng.integers(1, 7)) if outcome == "crystals" else 0
    ):
        _draw_crystal(rng, solids, position, radius * rng.uniform(0.06, 0.24))
    fluorescence += optics.blur(solids / 255, rng.uniform(0.6, 1.3)) + 0.2 * optics.blur(solids / 255, 9)
    intensity = rng.uniform(190, 270) * (fluorescence[..., None] + 0.04) * np.array([0.3, 1.0, 0.25])
    return np.clip(intensity + 2 * rng.standard_normal((*shape, 1)), 0, 255).astype(np.uint8)


def _sample_points_in_drop(
    rng: np.random.Generator, center: complex, radius: float, count: int
) -> np.ndarray:
    return center + 0.75 * radius * np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))


def _draw_crystal(rng: np.random.Generator, canvas: np.ndarray, position: complex, size: float) -> None:
    side_count = rng.choice([4, 6])
    corners = np.exp(2j * np.pi * (np.arange(side_count) + 0.5) / side_count)
    aspect_ratio = rng.choice([0.15, 0.55, 0.9])
    corners = size * (corners.real + 1j * aspect_ratio * corners.imag) * np.exp(1j * rng.uniform(0, np.pi))
    face_brightness = int(rng.integers(100, 190))
    # A bright bevel around a dimmer face.
    for scale, brightness in ((1, face_brightness + 40), (0.7, face_brightness)):
        points = position + scale * corners
        cv2.fillPoly(
            canvas, [np.column_stack([points.real, points.imag]).astype(np.int32)], brightness, cv2.LINE_AA
        )
