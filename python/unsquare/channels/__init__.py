"""Channels: how an intensity y arises from the amplitude |z| of a field."""

from unsquare.channels.base import Channel
from unsquare.channels.gap import GapChannel
from unsquare.channels.gaussian import GaussianNoise
from unsquare.channels.noiseless import Noiseless
from unsquare.channels.poisson import PoissonNoise

__all__ = ["Channel", "GapChannel", "GaussianNoise", "Noiseless", "PoissonNoise"]
