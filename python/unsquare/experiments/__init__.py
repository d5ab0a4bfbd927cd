"""Simulations across δ, and the figures of both papers."""

from unsquare.experiments.sweep import Curve, sweep

__all__ = ["Curve", "sweep"]
