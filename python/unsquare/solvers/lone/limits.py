"""Each threshold of a lone pattern's search and verdict, with its evidence.

That is from the objects and troubles of ``tests/particles.py``. Pairs are by the number of axes.
"""

# The pattern
PEAKED = 0.1
"""Light that is spread more evenly than this along an axis has no centre there."""
WITHIN = 0.95
"""This share of the autocorrelation's power lies within about 3/4 of the object's span."""
ASYMMETRY = 0.03
"""Beyond the noise. It need not be sharp, since it only says which guess to try first."""
COARSE_POINTS = {2: 15, 3: 6}
"""Across that part of the object. With 12 in two axes, one particle in thirty was lost."""
LEAST_SIDE = {2: 48, 3: 24}
COARSE_SUPPORT = 0.15
"""Of a blurred support's peak. It is well below a half, since the object is blurred too."""

# The search
MOST_PASSES = {2: 20_000, 3: 6_000}
FINDING = {2: 300, 3: 100}
"""Steps of a first start, or twice that if x may be negative. They find nine particles in ten."""
FINISHING = {2: 200, 3: 45}
"""Steps of a first cycle on the whole pattern, after which half the particles are done."""
TIGHT = 2.5
"""Times the box of the object's extent. In a wider support, small starts beat full ones."""
FINISHED = 4
ALIKE_STARTS = 0.25
"""Starts that are lost lie 0.3 to 0.6 apart, and are not worth finishing."""
SAME_STARTS = 0.1
"""Starts that have found the object lie 0.01 to 0.08 apart, and mixtures of twins 0.11 or more."""
JOG, LONGEST_JOG = 30, 0.35
"""In points, for each unit of error and at most. Without it, a sixth of the estimates for objects
with sharp edges were under half the error, and with it a thirtieth."""
LOOSENING = 0.02
"""Once the spread is below this, thresholds fall with it, so that exact data are fitted exactly."""
STUCK, STUCK_IF_EXACT = 1.4, 25
"""Times the best squared misfit. The second is for a best one that is not down to the noise."""
CUT_OFF = 0.04
"""Misfit over spread: 0.08 if a faint part is cut off, and 0.01 if the support is too loose."""
PATIENCE, GAIN = 2, 0.8
"""Cycles go on while that many of them cut the error to this share."""
SETTLED, ENOUGH = 1.5, 2.5
"""What is unsettled, over the error from noise, at which the cycles end, and the rounds."""
GOOD, NEARLY_SETTLED = 0.028, 5
"""Below this error rounds end too, and cycles at this ratio: doubling the passes gained a tenth."""

# The error
RIVAL = 1.2
"""A squared misfit within this factor of the best is as good."""
NEAR = 2
"""Other starts join the mean if they lie within this factor of the nearest one's distance."""
BRIGHT = 6
"""Photons, below which the root of a count is biased."""
ALIKE = 2
"""The misfit of a wrong object has a correlation of a half or more between neighbouring pixels."""
NOISE_MARGIN = 1.2
"""`Detector.amplitude_variance` is good to a fifth."""
NOISE_GAIN = 2.2
"""Starts that agree are out by about twice what the count of their unknowns implies."""
DIM_BIAS = 1.5
"""Times the squared misfit. With 0.37 of misfit from few photons, agreeing starts were 0.24 out."""
DIM = 0.03
"""A misfit above this leaves the outer pixels a photon or less."""
SPREAD_GAIN = 1.3
"""Starts share their schedule, so their mean is out by about as much as one differs from it."""
EXCESS_GAIN, FLAWED = 2, 0.025
"""A slight misfit beyond the noise counts three times. Mixtures of twins leave up to 0.015, so
one above the second number is a flaw of the data."""
CROWDED, CROWDED_GAIN, CROWDED_ROOT = 2.5, 50, 2.5
"""With fewer intensities for each unknown, wrong objects fit closely. They were out by up to 60
times a misfit that is no noise, and by 1.4 to 5.5 times its root."""
FIRM_ERROR = 0.2
"""Starts held to a tight support may all be the same mixture of twins, which is this far out."""
VALLEY, VALLEY_GAIN = 2.5, 2.5
"""From this spread over the noise, the estimate grows by up to this factor. Objects with soft edges
stay at 4 times the noise or more, and were 2 to 4 times as far out as their spread said."""
BLIND = 0.08, 0.16, 0
"""Times the root of the misfit, for complex, real and non-negative objects. Starts on real ones
that change sign have agreed while 0.1 to 0.3 of it out."""
CUT_GAIN, CUT_ERROR = 15, 0.06
"""Starts that all lacked a faint part were 0.066 out, with 0.0024 of misfit beyond the noise."""
SOFT, BLIND_SOFT = 35, 0.7
"""The outer pattern falls by 8 to 35 times in an octave for sharp edges, and by 40 or more for
soft ones. Those were 0.2 to 1.4 of that root out, apart from their place."""
SYMMETRIC, BLIND_SYMMETRIC = 0.25, 0.8
"""The same for an object that is its own twin, up to 1.3; none shows at this distance from it."""

# The verdict
AGREED, STAGNANT = 0.04, 2
"""Mixtures of twins spread by 0.06 to 0.2, which is five times their noise or more."""
LARGEST_ERROR = 0.4
REDUNDANCY = 1.2
"""Intensities for each unknown. Noise and extended objects are fitted with 0.6 to 1.1."""
FLAT = 0.97
"""The squared mean of the amplitudes over their mean square. It is π/4 for speckle."""
LOOSE = 300
"""These only name a cause. Particles behind a beamstop were found up to a looseness of 170."""
CENTRAL, LOST_SPECKLES = 2, 6
"""Within this many speckles of the centre, a beamstop of the central one's size hides about two."""
FEW_PHOTONS = 100
"""For each point of the support."""
