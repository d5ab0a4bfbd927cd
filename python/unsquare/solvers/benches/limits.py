"""Every threshold of a bench's search and verdict, with its evidence.

"The simulations" are the study `bench_errors` of the benchmarks.
"""

# The search

STAGES = 6, 10, 15, 20, 30
"""In steps. The metric is renewed after each, and changes most at first."""
FIRST_LOOK, TRIAL, LONGEST = 50, 110, 400
"""In steps: before the data or the start are doubted; for another start; and at most."""
MOST_TRIES = 3
"""Of screening, unwinding or refitting. The simulations gain nothing by more."""
KEPT_BACK = 0.4
"""Of the passes, to measure the error."""
LOOSE = 10
"""How much less settled a refit may be."""
EXACT = 20
"""A misfit may be so much less than the error that it leaves."""

# The fit

BLANK = 0.02
"""Of the light that most frames have. A frame with less was not exposed."""

FEW_PHOTONS = 0.01
"""Of the mean, for one photon. With fewer than a hundred, Poisson's loss beats the amplitudes'."""
HELD = 1500, 0.005, 8000
"""The least, the share and the most that are held out. So few that the fit need not be finished
on them, and enough to show a misfit's size to 4%."""
LEAST_PASSES = 40
"""With fewer there is no time to judge, so nothing is held out."""
CAUTION = 0.02
"""Times the misfit, the least that a slow phase is taken to be seen. From 0.3 to 0.002 the
simulations take about as many passes."""
SLOW_PRIOR = 100
"""One over the variance, in radians², that noise may give the slowest wave of phase in a step."""
SETTLED = 0.002
"""A fit has settled when four steps gain this share of the noise that its unknowns take up."""
AMPLE = 3.5
"""Measurements for each point of x. With more, most fits settle in two stages with no smoothing."""
HOT, MOST_HOT = 7, 0.02
"""Deviations that noise never reaches; and the largest share of pixels that are accidents."""

# What is refined

CHANCE = 4
"""Freeing some unknowns must promise this many times what noise would give, and five more."""
EARLY_GAIN = 0.01
"""And this share of the loss before the fit has settled, when any freedom promises something."""
RUNNER_UP = 0.5
"""And this share of what the most promising would gain."""
LOST = 1.05
"""A plainer model whose loss is so many times larger after a few steps will not catch up."""
FARTHEST = 0.07
"""Of a distance: how far from the stated one a search for it looks."""
DECISIVE, RIVAL = 30, 0.05
"""A loss that is lower by so many variances, and this share of what is no noise, is final."""
PRIOR_GAIN = 0.003
"""The fall in the held misfit that is worth another round with the prior."""

# The verdict

NOISE_MARGIN = 1.15
"""Of the known noise, the most that a right fit leaves."""
EVEN = 1.25
"""Noise in a block of 64 pixels has a mean of 1.14 times its lower quartile."""
WHITE = 2
"""The most power that a right fit leaves in the means of blocks of 256, over white noise's."""
LIKELY_GAIN = 12
"""A camera seldom gives more of its steps to one photon."""
LARGE_MISFIT = 2e-3
"""That of a hundred photons. With no sign of noise in the values, it calls for a second look."""
RIM = 1.6
"""The simulations' right fits stay below this."""
SLIGHT = 0.2
"""The share of a misfit that may seem to be no noise, since that is known only to a fifth."""
UNPREDICTED = 0.35
"""Of the held pixels' contrast beyond noise, the most that a fit may miss."""
KICK = 0.5
"""In radians, and of x's own detail: how wrong a refit starts."""
UNSEEN_BIAS = 0.35
"""Of a prior's own error, in squares, the part that lies in detail which it has removed."""
LOPSIDED = 2
"""The squared error over the held misfit, where four holograms that are well apart give one."""
KEPT = 0.15
"""Of the kick. If a refit keeps more, the truth may be as far as any sample is from a clear one."""
WIDENING, SCANT_WIDENING = 1.1, 1.25
"""A refit errs either way. If the camera crops or the data are scant, its smooth x is also easier
to find than the truth was. These leave nearly all simulated errors under twice the estimate."""
WRONG_MODEL = 2.5
"""In squares, what a misfit that is no noise adds to the error that a refit shows."""
ASTRAY = 0.12
"""Of the longest distance. Measured stages are out by up to a tenth, and frames in the wrong order
fit a wrong x with more."""
FAR_TOO_FAR = 100
"""Widths of the grid. If light spreads further and the fit is poor, a unit is wrong."""
LEAST_SPREAD = 4
"""In points. With less, the patterns show a phase far less than they show the modulus."""
LARGEST_ERROR = 0.35
"""Beyond this a refit no longer shows how far the truth is."""
DOUBTFUL, LARGEST_DOUBTFUL_ERROR = 0.1, 0.15
"""If more than the first goes unpredicted, the fit may be a local minimum, which the second is
too large to rule out."""
WRAPPED = 1e-3
"""The share of the light on the camera that may come round the grid without a word."""
SPIKE = 3
"""Times the 99th percentile of the intensities. Speckle passes that once in a million."""
