"""From the ``noise`` argument to a `Channel`."""

from unsquare.channels.base import Channel
from unsquare.channels.noiseless import Noiseless


def as_channel(noise: object) -> Channel:
    """None stands for `Noiseless`."""
    if noise is None:
        return Noiseless()
    if not isinstance(noise, Channel):
        raise TypeError(f"expected a Channel as noise, such as PoissonNoise(), but got {noise!r}")
    return noise
