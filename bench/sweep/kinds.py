"""The kinds of problem. Each is a function of a generator, and is named after it."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from numpy.random import Generator

import unsquare as us

from ..signals import Shape
from . import ambiguities, detectors, instruments, masks, objects, spoilers
from .draws import between, chance, complex_normal, frame, log_uniform, pick
from .instruments import Instrument, diffraction
from .problems import Problem, observe

Maker = Callable[[Generator], Problem]


class Family(StrEnum):
    RANDOM = "random"
    STRUCTURED = "structured"
    WRONG_MODEL = "wrong-model"


@dataclass(frozen=True)
class Kind:
    family: Family
    make: Maker


KINDS: dict[str, Kind] = {}


def build(name: str, seed: int) -> Problem:
    # By name, so that adding a kind changes no other's problems.
    return KINDS[name].make(np.random.default_rng([zlib.crc32(name.encode()), seed]))


def kind(family: Family) -> Callable[[Maker], Maker]:
    def register(make: Maker) -> Maker:
        KINDS[make.__name__.replace("_", "-")] = Kind(family, make)
        return make

    return register


def _random_masks(rng: Generator, shape: Shape, least: int = 4, most: int = 8) -> Instrument:
    return diffraction(rng, masks.random(rng, shape, between(rng, least, most)))


def _line_image_or_volume(rng: Generator) -> Shape:
    line, volume = (between(rng, 64, 1024),), tuple(between(rng, 6, 14) for _ in range(3))
    return pick(rng, (line, volume, *[frame(rng)] * 6))


def _probe_and_corners(rng: Generator, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    side = pick(rng, (12, 15, 16))
    step = side * rng.uniform(0.2, 0.4)
    return masks.probe(rng, side), instruments.raster(rng, shape, side, step)


def _scanner(rng: Generator, shape: Shape) -> Instrument:
    return instruments.scan(rng, *_probe_and_corners(rng, shape), shape)


@kind(Family.RANDOM)
def exact(rng: Generator) -> Problem:
    x = objects.any_object(rng, _line_image_or_volume(rng))
    return observe(rng, _random_masks(rng, x.shape), x, detectors.exact(rng))


@kind(Family.RANDOM)
def photon_counts(rng: Generator) -> Problem:
    x = objects.any_object(rng, _line_image_or_volume(rng))
    return observe(rng, _random_masks(rng, x.shape), x, detectors.counter(rng, 2, 1e4))


@kind(Family.RANDOM)
def read_noise(rng: Generator) -> Problem:
    x = objects.any_object(rng, _line_image_or_volume(rng))
    return observe(rng, _random_masks(rng, x.shape), x, detectors.read_noise(rng, most=0.5))


@kind(Family.RANDOM)
def camera(rng: Generator) -> Problem:
    x = objects.any_object(rng, frame(rng))
    stack = masks.random(rng, x.shape, between(rng, 4, 8))
    options = {"valid": detectors.working_pixels(rng, x.shape)} if chance(rng, 0.5) else {}
    options |= {"background": "auto"} if chance(rng, 0.2) else {}
    return observe(rng, diffraction(rng, stack, centered=True), x, detectors.camera(rng), **options)


@kind(Family.RANDOM)
def real_object(rng: Generator) -> Problem:
    x = objects.real_object(rng, frame(rng))
    return observe(rng, _random_masks(rng, x.shape, 2, 5), x, real=True)


@kind(Family.RANDOM)
def few_patterns(rng: Generator) -> Problem:
    real = chance(rng, 0.3)
    x = (objects.real_object if real else objects.any_object)(rng, frame(rng))
    count = 1 if real else pick(rng, (2, 3, 3))
    return observe(rng, diffraction(rng, masks.random(rng, x.shape, count)), x, real=real)


@kind(Family.RANDOM)
def beam(rng: Generator) -> Problem:
    x = objects.any_object(rng, frame(rng))
    stack = masks.beam(rng, x.shape) * masks.random(rng, x.shape, between(rng, 4, 8))
    return observe(rng, diffraction(rng, stack), x)


@kind(Family.RANDOM)
def gaussian_matrix(rng: Generator) -> Problem:
    shape, real = (between(rng, 6, 16), between(rng, 6, 16)), chance(rng, 0.4)
    x = (objects.real_object if real else objects.any_object)(rng, shape)
    entries = complex_normal(rng, (round(x.size * rng.uniform(3, 8)), x.size))
    instrument = instruments.matrix(rng, entries.real.copy() if real else entries, shape)
    return observe(rng, instrument, x, real=real)


@kind(Family.STRUCTURED)
def smooth_masks(rng: Generator) -> Problem:
    x = objects.any_object(rng, frame(rng, most=48))
    return observe(rng, diffraction(rng, masks.smooth(rng, x.shape, between(rng, 4, 8))), x)


@kind(Family.STRUCTURED)
def striped_masks(rng: Generator) -> Problem:
    x, count = objects.any_object(rng, frame(rng, most=48)), between(rng, 6, 10)
    if chance(rng, 0.35):
        return observe(rng, diffraction(rng, masks.gratings(rng, x.shape, count)), x)
    crossed = chance(rng, 0.75)
    stack = masks.stripes(rng, x.shape, count, crossed=crossed)
    ambiguity = "" if crossed else "each frequency along the stripes has a phase of its own"
    return observe(rng, diffraction(rng, stack), x, ambiguity=ambiguity)


@kind(Family.STRUCTURED)
def windowed_masks(rng: Generator) -> Problem:
    x = objects.any_object(rng, frame(rng, most=48))
    stack = masks.within(rng, masks.windows(rng, x.shape), between(rng, 3, 4))
    return observe(rng, diffraction(rng, stack), x)


@kind(Family.STRUCTURED)
def coarse_masks(rng: Generator) -> Problem:
    x = objects.any_object(rng, frame(rng))
    side = min(pick(rng, (2, 3, 4, 4, 8)), min(x.shape) // 4)
    stack = masks.coarse(rng, x.shape, between(rng, 4, 8), side)
    oversampling = 2 if x.size <= 32**2 and chance(rng, 0.3) else 1
    return observe(rng, diffraction(rng, stack, oversampling=oversampling), x)


@kind(Family.STRUCTURED)
def zero_one_masks(rng: Generator) -> Problem:
    x = objects.any_object(rng, frame(rng, most=48))
    stack = masks.mirrors(rng, x.shape, between(rng, 6, 12), side=pick(rng, (1, 1, 2, 4)))
    if chance(rng, 0.3):
        stack[0] = 1
    return observe(rng, diffraction(rng, stack), x)


@kind(Family.STRUCTURED)
def zero_one_matrix(rng: Generator) -> Problem:
    """Mostly a row of a transmission matrix, calibrated with a mirror array."""
    shape, real = (between(rng, 5, 14), between(rng, 5, 14)), chance(rng, 0.25)
    x = pick(rng, [objects.real_object] if real else [complex_normal, objects.specimen])(rng, shape)
    density = pick(rng, (0.5, 0.5, 0.5, 0.15))
    entries = 1.0 * (rng.random((between(rng, 6, 14) * x.size, x.size)) < density)
    return observe(rng, instruments.matrix(rng, entries, shape, sparse=density < 0.5), x, real=real)


@kind(Family.STRUCTURED)
def aperture(rng: Generator) -> Problem:
    x = objects.any_object(rng, frame(rng, most=48))
    stack = masks.coarse(rng, x.shape, between(rng, 10, 16), side=pick(rng, (1, 2, 3, 4)))
    valid = detectors.aperture(rng, x.shape)
    return observe(rng, diffraction(rng, stack, centered=True), x, valid=valid)


@kind(Family.STRUCTURED)
def holograms(rng: Generator) -> Problem:
    """In line, at several distances or through the focus."""
    x, count = objects.slide(rng, frame(rng, most=40)), pick(rng, (1, 2, 3, 3, 4, 4, 4, 5, 6, 8))
    if count > 2 and chance(rng, 0.25):
        spreads = np.linspace(-1, 1, count) * log_uniform(rng, 1, 15)
    else:
        steps = rng.uniform(0.5, 1.5, count)
        spreads = steps.cumsum() / steps.sum() * log_uniform(rng, 8, 4 * min(x.shape))
    return observe(rng, instruments.near_field(rng, np.ones((1, *x.shape)), spreads), x)


@kind(Family.STRUCTURED)
def coded_holograms(rng: Generator) -> Problem:
    """A modulator on the object, and a camera a little way behind."""
    x = objects.slide(rng, frame(rng, most=40))
    stack = masks.coarse(rng, x.shape, between(rng, 4, 8), side=pick(rng, (1, 2, 4)))
    spreads = np.array([log_uniform(rng, 3, min(x.shape))])
    return observe(rng, instruments.near_field(rng, stack, spreads), x)


@kind(Family.STRUCTURED)
def scan(rng: Generator) -> Problem:
    x = objects.slide(rng, frame(rng, 22, 36))
    return observe(rng, _scanner(rng, x.shape), x)


@kind(Family.STRUCTURED)
def scan_as_masks(rng: Generator) -> Problem:
    x = objects.slide(rng, frame(rng, 22, 32))
    stack = instruments.placed(*_probe_and_corners(rng, x.shape), x.shape)
    return observe(rng, diffraction(rng, stack), x)


@kind(Family.STRUCTURED)
def led_array(rng: Generator) -> Problem:
    x = objects.slide(rng, frame(rng, 18, 26))
    instrument, complete = instruments.led_array(rng, x.shape, pick(rng, (0.2, 0.45, 0.45, 0.45)))
    ambiguity = "" if complete else "some frequencies pass no pupil"
    return observe(rng, instrument, x, detectors.counter(rng, 1e3, 1e5), ambiguity=ambiguity)


@kind(Family.STRUCTURED)
def plain_pattern(rng: Generator) -> Problem:
    shape, real = (between(rng, 8, 24), between(rng, 8, 24)), chance(rng, 0.6)
    x = (objects.absorber if real else objects.specimen)(rng, shape)
    options = {"prior": "nonnegative"} if real and chance(rng, 0.5) else {}
    instrument = diffraction(rng, np.ones((1, *shape)), oversampling=2)
    problem = observe(rng, instrument, x, ambiguity="the twin fits", real=real, **options)
    return replace(problem, has_twin=True)


@kind(Family.STRUCTURED)
def sparse_object(rng: Generator) -> Problem:
    shape = frame(rng)
    x = objects.points(rng, shape, max(8, round(log_uniform(rng, 0.005, 0.15) * math.prod(shape))))
    options = {"prior": "sparse"} if chance(rng, 0.3) else {}
    return observe(rng, _random_masks(rng, shape, 3, 6), x, **options)


@kind(Family.STRUCTURED)
def few_points(rng: Generator) -> Problem:
    x, count = objects.points(rng, frame(rng, most=40), between(rng, 1, 6)), between(rng, 4, 10)
    instrument = diffraction(rng, masks.quaternary(rng, x.shape, count))
    return observe(rng, instrument, x, ambiguity=ambiguities.movable(x, count))


@kind(Family.STRUCTURED)
def split_object(rng: Generator) -> Problem:
    """Two pieces, which the light or a faint bridge may or may not join."""
    shape, gap = frame(rng, 24, 36), between(rng, 4, 14)
    x = objects.two_pieces(rng, shape, gap, log_uniform(rng, 0.05, 0.3) * chance(rng, 0.35))
    sides = masks.halves(shape, 1, overlap=gap + pick(rng, (-2, -2, 2)))
    windowed = diffraction(rng, masks.within(rng, sides, between(rng, 3, 5)))
    instrument = pick(rng, (windowed, windowed, _scanner(rng, shape), _random_masks(rng, shape)))
    return observe(rng, instrument, x)


@kind(Family.WRONG_MODEL)
def drift(rng: Generator) -> Problem:
    x = objects.slide(rng, frame(rng))
    instrument = _random_masks(rng, x.shape)
    return observe(rng, instrument, x, intensity=spoilers.drifted(rng, instrument, x))


@kind(Family.WRONG_MODEL)
def scan_jitter(rng: Generator) -> Problem:
    x = objects.slide(rng, frame(rng, 22, 32))
    instrument = _scanner(rng, x.shape)
    return observe(rng, instrument, x, intensity=spoilers.jittered(rng, instrument, x))


@kind(Family.WRONG_MODEL)
def unequal_exposures(rng: Generator) -> Problem:
    x = objects.any_object(rng, frame(rng))
    instrument = _random_masks(rng, x.shape)
    intensity = spoilers.unequally_exposed(rng, instrument.intensity(x))
    return observe(rng, instrument, x, intensity=intensity)


@kind(Family.WRONG_MODEL)
def mask_errors(rng: Generator) -> Problem:
    x = objects.any_object(rng, frame(rng))
    meant = masks.coarse(rng, x.shape, between(rng, 4, 8), side=pick(rng, (1, 1, 2)))
    shown = diffraction(rng, spoilers.misprinted(rng, meant), centered=True)
    return observe(rng, diffraction(rng, meant, centered=True), x, intensity=shown.intensity(x))


@kind(Family.WRONG_MODEL)
def nearly_real(rng: Generator) -> Problem:
    x = objects.nearly_real(rng, frame(rng))
    return observe(rng, _random_masks(rng, x.shape, 1, 4), x, real=True)


@kind(Family.WRONG_MODEL)
def unstated_centring(rng: Generator) -> Problem:
    x = objects.slide(rng, frame(rng))
    actual = diffraction(rng, masks.random(rng, x.shape, between(rng, 4, 8)), centered=True)
    return observe(rng, replace(actual, A=us.CodedDiffraction(actual.A.masks)), x)


@kind(Family.WRONG_MODEL)
def misfiled_patterns(rng: Generator) -> Problem:
    x = objects.any_object(rng, frame(rng, most=40))
    instrument = _random_masks(rng, x.shape, 4, 12)
    return observe(rng, instrument, x, intensity=spoilers.misfiled(rng, instrument.intensity(x)))


@kind(Family.WRONG_MODEL)
def detector_faults(rng: Generator) -> Problem:
    """Stray light, hot pixels or a ceiling, none of them stated."""
    x = objects.any_object(rng, frame(rng))
    instrument, detector = _random_masks(rng, x.shape), detectors.counter(rng, 20, 1e4)
    if chance(rng, 1 / 3):
        intensity = spoilers.with_stray_light(rng, instrument.intensity(x))
        return observe(rng, instrument, x, detector, intensity=intensity)
    problem = observe(rng, instrument, x, detector)
    spoil = pick(rng, (spoilers.with_hot_pixels, spoilers.clipped))
    return replace(problem, y=spoil(rng, problem.y))
