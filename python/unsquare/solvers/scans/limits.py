"""Every threshold of a scan's search and verdict, with its evidence.

"The simulations" are the study `scan_errors` of the benchmarks.
"""

# Which frames are used

BLANK = 0.05
"""Of its neighbours' light. Only an opaque edge darkens a frame so much more than them."""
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
SETTLED = 0.002
"""A fit has settled when four steps gain this share of the noise that its unknowns take up."""
STILL = 0.3
"""Or when twenty move x by this share of the error that noise would cause in an ideal scan."""
MISFIT_SLACK = 60
"""Both, in squares, are looser by this times the share of the misfit that is beyond shot noise."""
COSTLY = 2**23
"""Measurements times modes. Smaller scans get less of that, as their misfit may yet go."""
MODE_GAIN = 0.007
"""The gain that two more modes need, for each beyond the first, and that one needs to stay."""
TELLING_FRAMES, TELLING_VALUES = 150, 2**21
"""So many frames, and measurements, are enough to choose an instrument by."""
MOST_MODES = 7
"""Measured probes seldom have more that hold a hundredth of the light."""
SMOOTHNESS = 0.5, 0.38
"""In the simulations the best weight is within a factor of two of a · (photons a point)^b."""
FORCEFUL = 3
"""That weight at about a hundred photons a point. With fewer, it can outweigh real detail."""
NEAR_POSITIONS, NEAR_EXPOSURES = 0.7, 0.02
"""In points, and as a share. Corrections this small may only have taken up noise."""
SCATTERED = 0.05
"""In the logarithms of exposures. With less, a hundred frames' chance trend is under 1% of x."""
LAMPS = 0.35
"""The most scatter in the logarithms of lamps' brightnesses. More is a trade with the spectrum."""
OWN_GAIN = 3
"""A held frame must gain this many times what noise would give it from each unknown of its own."""
LEAST_MOVE = 0.01
"""In points, or of an exposure. Exact data gain from smaller ones until the fit has settled."""
FAINT_BACKGROUND = 1e-3
"""Of the mean. If the darkest tenth of the mean frame is below this, no background is tried."""
FAINT_NOISE = 1e-4
"""Of the mean, for one photon. Data that show no noise and fit so well are taken as exact."""
QUARTERS = 1e-3
"""The same, below which shifting the probe by quarters of a point would show in the misfit."""

# The verdict

DOUBTFUL = 0.25
"""Of what sets frames apart, beyond noise: if more goes unpredicted, other readings are tried."""
UNPREDICTED = 0.35
"""The same, for a fit that is refused. Measured scans leave under a tenth."""
LEAST_OVERLAP = 0.5
"""How many other frames see what one does, as for discs that overlap by a quarter of their width.
With fewer, the simulations' errors pass twice their estimates."""
ASTRAY = 3
"""Points. Measured scans move by under two; fits in a wrong minimum by more than three."""
BETTER_AXES = 0.2
"""Of what it explains in the held frames, the share by which another reading must lead."""
TWIN = 0.5, 0.1
"""How like the twin of the given probe a refined one must be, and how much more than like it."""
REPEATING = 0.8
"""A pattern that keeps this much when it is averaged over the frames lies on a regular grid."""
NOISE_MARGIN = 1.1
"""Of the known noise, the most that a right fit leaves."""
WIDENING = 1.15
"""The simulations' median error, over what the refit and the halves show."""
SLIGHT = 0.2
"""The share of a misfit that may seem to be no noise, since that is known only to a fifth."""
SHAKE = 0.2
"""Of the prior's variance. The weight that predicts best is well below the Bayesian one."""
KICK = 0.7
"""Of the object's contrast, since the fit itself began with all of that missing."""
LARGEST_ERROR = 0.5
"""Beyond this a refit no longer shows how far the truth is."""
