"""Learns a detector's flat background and each pattern's exposure, along with the signal."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.data.batch import unit_rows
from unsquare.data.intensities import Block
from unsquare.operators import Operator

_ROUNDS = 15
_ROUND_PASSES = 300
OFFSETS = "offsets"
"""A field that no result keeps: each pattern's background, in the units of a block."""

Solve = Callable[[Block, Array | None, int, float], dict[str, Any]]
"""solve(item, x0, passes spent so far, the most to spend now) gives the fields of a result."""


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


@dataclass(frozen=True)
class Calibration:
    """A user's ``background`` and ``exposure``: each is None, known, or "auto" to be learned."""

    background: Any
    exposure: Any

    @property
    def learned(self) -> list[str]:
        return [name for name, value in vars(self).items() if is_auto(value)]

    @property
    def known(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not is_auto(value)}

    @property
    def corrects(self) -> bool:
        return self.background is not None or self.exposure is not None


def calibrated(
    solve: Solve,
    A: Operator,
    threads: int,
    item: Block,
    x0: Array | None,
    known: Array,
    learned: Collection[str],
    spent: int = 0,
) -> dict[str, Any]:
    """Solve one item of y = exposure · |Ax|² + background. ``item`` has been divided by the
    ``known`` exposures, and learned ones have a mean of one.

    Solving and regression take turns, which Anderson's extrapolation speeds up.
    """
    background, exposure = "background" in learned, "exposure" in learned
    y = item.y.reshape(A.pattern_count, -1) * (known / item.mean[0])[:, np.newaxis]
    valid = np.ones(y.shape, bool) if item.valid is None else item.valid.reshape(y.shape)
    exact = valid if item.saturated is None else valid & ~item.saturated.reshape(y.shape)

    def corrected(settings: Array) -> Block:
        values = (valid * (y - settings[0]) / settings[1:, np.newaxis]).reshape(1, -1)
        mean = max(values.sum() / valid.sum(), 1e-12)
        return replace(item, y=values * item.mean[0], mean=item.mean * mean)

    def refit(x: Array, settings: Array) -> Array:
        intensity = np.abs(A.forward_rows(x, threads).reshape(y.shape)) ** 2 / item.mean[0]
        return _regress(y, exact, intensity, settings, background, exposure)

    # Speckle has points that are all but dark, and any signal shows how much each mask passes.
    settings = np.r_[y[exact].min(initial=1) if background else 0.0, known]
    if exposure:
        light = np.abs(A.forward_rows(np.ones((1, A.shape[1]), A.dtype), threads)) ** 2
        seen = (valid * (y - settings[0])).sum(axis=1) / np.maximum(valid.sum(axis=1), 1)
        settings[1:] = _to_mean_one(seen / (light.reshape(y.shape).mean(axis=1) + 1e-30))

    tried: list[tuple[Array, Array]] = []
    for _ in range(_ROUNDS):
        solved = solve(corrected(settings), x0, spent, _ROUND_PASSES)
        spent = int(solved["passes"][0]) + 1  # With that of the regression.
        if not solved["x"].any():
            break
        x0, fitted = unit_rows(solved["x"], solved["x"].dtype), refit(solved["x"], settings)
        tried.append((fitted, fitted - settings))
        settings = _extrapolate(tried[-4:])
        if np.abs(tried[-1][1]).max() < 1e-6 + 2e-3 * solved["residual"][0]:
            break
    found = {"background": settings[:1] * item.mean} if background else {}
    found |= {"exposure": settings[np.newaxis, 1:]} if exposure else {}
    offsets = (settings[0] * item.mean[0] / known)[np.newaxis]
    return solve(corrected(settings), x0, spent, math.inf) | found | {OFFSETS: offsets}


def as_calibrated(block: Block, fields: Mapping[str, Any]) -> Block:
    """With any background and exposures that those fields have learned taken out of y."""
    if OFFSETS not in fields:
        return block
    offsets = fields[OFFSETS][:, :, np.newaxis]
    y = block.y.reshape(*offsets.shape[:2], -1) - offsets
    y = (y / np.atleast_3d(fields.get("exposure", 1))).reshape(block.y.shape)
    valid = np.ones(y.shape, bool) if block.valid is None else block.valid
    mean = np.maximum(np.mean(y, axis=1, where=valid), 1e-12 * block.mean)
    return replace(block, y=y * valid, mean=mean)


def _regress(
    y: Array, valid: Array, intensity: Array, settings: Array, background: bool, exposure: bool
) -> Array:
    """Weighted least squares for y = e_l · intensity + b, where bright points are the noisier."""
    if not exposure:
        intensity = intensity * settings[1:, np.newaxis]
    weight = valid / (intensity + 0.1 * intensity.mean())
    groups = y.shape if exposure else (1, -1)
    y, weight, intensity = (values.reshape(groups) for values in (y, weight, intensity))
    w, wi, wii, wy, wiy = (
        (weight * term).sum(axis=1) + 1e-30
        for term in (1, intensity, intensity**2, y, intensity * y)
    )
    level = (wy - wi * wiy / wii).sum() / (w - wi**2 / wii).sum() if background else 0.0
    gains = _to_mean_one((wiy - level * wi) / wii) if exposure else settings[1:]
    return np.asarray(np.r_[level, gains])


def _to_mean_one(gains: Array) -> Array:
    positive = np.maximum(gains, 1e-6 * np.abs(gains).max() + 1e-300)
    return np.asarray(positive / positive.mean())


def _extrapolate(tried: list[tuple[Array, Array]]) -> Array:
    """The mix of the last results whose changes cancel best."""
    results, changes = (np.array(column) for column in zip(*tried, strict=True))
    mix = np.linalg.lstsq(np.diff(changes, axis=0).T, changes[-1], rcond=1e-2)[0]
    leap = -mix @ np.diff(results, axis=0)
    leap *= min(1, 5 * np.abs(changes[-1]).max() / (np.abs(leap).max() + 1e-300))
    settings = results[-1] + leap
    return np.asarray(settings if settings[1:].min() > 0 else results[-1])
