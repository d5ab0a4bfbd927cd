"""Channels: how an intensity y arises from the amplitude |z| of a field."""

from unsquare.channels.base import Channel
from unsquare.channels.camera import CameraNoise
from unsquare.channels.gap import GapChannel
from unsquare.channels.gaussian import GaussianNoise
from unsquare.channels.noiseless import Noiseless
from unsquare.channels.poisson import PoissonNoise
from unsquare.channels.shot import ShotNoise

__all__ = [
    "CameraNoise",
    "Channel",
    "GapChannel",
    "GaussianNoise",
    "Noiseless",
    "PoissonNoise",
    "ShotNoise",
]
