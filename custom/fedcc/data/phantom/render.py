"""Scans an echo map as a convex probe does: beam by beam, with speckle and shadows, then back into a fan."""

from functools import lru_cache

import cv2
import numpy as np

from fedcc.data.phantom.canvas import COLUMNS, ROWS, smooth_noise
from fedcc.data.phantom.scanners import Fan, Scanner

_BEAMS = 288
_SAMPLES = 384
_BONE_THRESHOLD = 0.92
_SPECKLE_FLOOR = 0.15
"""Fills the speckle's nulls, as a scanner's compounding does."""
_WOBBLE_PX = 0.5
"""How far uneven sound speed displaces an echo, in pixels of the echo map."""


def scan(
    echo_map: np.ndarray,
    scanner: Scanner,
    size_px: tuple[int, int],
    gain: float,
    target_xy: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a uint8 frame [height, width]. Shadows are kept faint at `target_xy`, as a sonographer keeps them."""
    x, y = (axis + _WOBBLE_PX * smooth_noise(rng, axis.shape, 9) for axis in _beam_positions(scanner.fan))
    echo: np.ndarray = cv2.remap(echo_map, x, y, cv2.INTER_LINEAR).astype(np.float32) / 255
    transmission = _transmission(echo, scanner.fan, target_xy, rng)
    echo = cv2.GaussianBlur(_with_reflections(echo), (0, 0), sigmaX=1.9, sigmaY=0.9)
    texture = 0.16 * smooth_noise(rng, echo.shape, 44) + 0.13 * smooth_noise(rng, echo.shape, 8)
    signal = (echo * transmission * np.exp(texture) + 0.015) * _speckle(scanner, rng)
    brightness = 1.55 * gain * signal**scanner.gamma
    grey = cv2.convertScaleAbs(np.tanh(brightness), alpha=255)
    return cv2.remap(grey, *_pixel_positions(scanner.fan, size_px), cv2.INTER_LINEAR)


def _with_reflections(echo: np.ndarray) -> np.ndarray:
    """Brighten the surfaces that face the beam, which mirror it. Those that lie along it stay faint."""
    return echo + 0.7 * np.maximum(echo - cv2.blur(echo, (1, 15)), 0)


def _speckle(scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    """The envelope of random scatterers seen through the beam's width, compressed, with a mean of one."""
    scatterers = rng.random((_SAMPLES, _BEAMS, 2), dtype=np.float32) - 0.5
    across, along = scanner.speckle_size
    field = np.square(cv2.GaussianBlur(scatterers, (0, 0), sigmaX=across, sigmaY=along))
    power = field[..., 0] + field[..., 1]
    envelope = (power + _SPECKLE_FLOOR * power.mean()) ** (scanner.speckle_contrast / 2)
    return envelope / envelope.mean()


def _transmission(echo: np.ndarray, fan: Fan, target_xy: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The share of sound that reaches each sample, past the bone that it crosses and bones outside the plane."""
    angles = np.linspace(-fan.half_angle_rad, fan.half_angle_rad, _BEAMS, dtype=np.float32)
    depths = np.linspace(0, 1, _SAMPLES, dtype=np.float32)[:, None]
    loss = 0.022 * np.cumsum(echo > _BONE_THRESHOLD, axis=0, dtype=np.float32)
    for _ in range(rng.integers(1, 4)):
        wedge = np.exp(-(((angles - rng.uniform(-1, 1) * fan.half_angle_rad) / rng.uniform(0.02, 0.08)) ** 2))
        loss += rng.uniform(0.5, 1.8) * wedge * np.clip((depths - rng.uniform(0.05, 0.45)) * 10, 0, 1)
    target_angle = float(np.arctan2(target_xy[0], target_xy[1] - fan.apex_y))
    loss *= 1 - 0.75 * np.exp(-(((angles - target_angle) / 0.27) ** 4))
    return np.exp(-cv2.blur(loss, (7, 3)) - rng.uniform(0.1, 0.6) * depths**3)


@lru_cache(maxsize=4)
def _beam_positions(fan: Fan) -> tuple[np.ndarray, np.ndarray]:
    """Where each sample of each beam lies in the echo map."""
    angles = np.linspace(-fan.half_angle_rad, fan.half_angle_rad, _BEAMS, dtype=np.float32)
    radii = np.linspace(fan.near, fan.far, _SAMPLES, dtype=np.float32)[:, None]
    return radii * np.sin(angles) * ROWS + COLUMNS / 2, (radii * np.cos(angles) + fan.apex_y) * ROWS


@lru_cache(maxsize=4)
def _pixel_positions(fan: Fan, size_px: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Which beam and sample each pixel of the frame shows."""
    width, height = size_px
    x = (np.arange(width, dtype=np.float32) + 0.5 - width / 2) / height
    y = (np.arange(height, dtype=np.float32)[:, None] + 0.5) / height - fan.apex_y
    beams = (np.arctan2(x, y) / fan.half_angle_rad + 1) / 2 * (_BEAMS - 1)
    samples = (np.sqrt(x**2 + y**2) - fan.near) / (fan.far - fan.near) * (_SAMPLES - 1)
    return beams, samples
