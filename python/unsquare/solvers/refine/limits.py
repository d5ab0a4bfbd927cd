"""Every threshold of a scan's search and verdict, with its evidence.

"The simulations" are the study `scans` of the benchmarks.
"""

# Which frames are used

BLANK = 0.05
"""Of its neighbours' light. A sample cannot darken one frame so much and spare those around it."""
HELD_SHARE = 1 / 12
"""Few enough that no two are usually neighbours."""
MOST_HELD = 48
"""More would tell no more."""
LEAST_PASSES = 60
"""With fewer there is no time to judge, so no frame is held out."""

# What is refined

GAIN = 0.002
"""The least fall in the held frames' loss that is worth more unknowns."""
EARLY_GAIN = 0.03
"""The same before the fit has settled, when any freedom takes up some of what is left to do."""
SETTLED = 0.02
"""A fit has settled when four steps gain this share of the noise that its unknowns take up."""
STILL = 1.2
"""Or when twenty move x by this many times the error that noise would cause in an ideal scan."""
MODE_GAIN = 0.01
"""The gain that two more modes need, for each beyond the first. Every pass pays for them."""
TELLING_FRAMES, TELLING_VALUES = 150, 2**21
"""So many frames, and measurements, are enough to choose an instrument by."""
MOST_MODES = 7
"""Measured probes seldom have more that hold a hundredth of the light."""
SMOOTHNESS = 0.5, 0.38
"""In the simulations the best weight is within a factor of two of a · (photons a point)^b."""
NEAR_PROBE = 0.3
"""A refined probe that is this near the given one may only have taken up noise."""

# The verdict

DOUBTFUL = 0.15
"""Of what sets frames apart, beyond noise: if more goes unpredicted, other readings are tried."""
UNPREDICTED = 0.6
"""The same, for a fit that is refused. Right ones at 1,000 photons a frame leave up to a half."""
LEAST_OVERLAP = 1.0
"""How many other frames see what one does, as for discs that overlap by a third of their width."""
LARGEST_ERROR = 0.35
"""Beyond this a refit no longer shows how far the truth is."""
