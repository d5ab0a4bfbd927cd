"""Each threshold of a lone pattern's search and verdict, with its evidence.

That is from the objects and troubles of ``tests/particles.py``. Pairs are by the number of axes.
"""

# The pattern
PEAKED = 0.1
"""Light that is spread more evenly than this along an axis has no centre there."""
WITHIN = 0.95
"""This share of the autocorrelation's power lies within about three quarters of the object's span."""
ASYMMETRY = 0.03
"""Beyond the noise. It need not be sharp, since it only says which guess to try first."""
COARSE_POINTS = {2: 17, 3: 7}
"""Across that part of the object. With 12 in two axes, one particle in thirty was lost."""
LEAST_SIDE = 24
COARSE_SUPPORT = 0.15
"""Of a blurred support's peak. It is well below a half, since the object is blurred too."""

# The search
MOST_PASSES = {2: 20_000, 3: 6_000}
FINDING = {2: 300, 3: 100}
"""Steps of a first start, and twice as many if x may be negative. They find nine particles in ten."""
FINISHING = {2: 200, 3: 45}
"""Steps of a first cycle on the whole pattern, after which half the particles are done."""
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
NOISE_GAIN = 2.2
"""Starts that agree are out by about twice what the count of their unknowns implies."""
SPREAD_GAIN = 1.3
"""Starts share their schedule, so their mean is out by about as much as one differs from it."""
EXCESS_GAIN, FLAWED = 2, 0.025
"""A slight misfit beyond the noise counts three times. Mixtures of twins leave up to 0.015, so
one above the second number is a flaw of the data."""
FIRM_ERROR = 0.2
"""Starts held to a tight support may all be the same mixture of twins, which is this far out."""
BLIND = 0.1
"""Times the root of the misfit. Starts on signed objects have agreed 0.05 to 0.25 of it out."""
SYMMETRIC, BLIND_SYMMETRIC = 0.25, 0.8
"""The same for an object that is its own twin, up to 1.3; none shows at this distance from it."""

# The verdict
AGREED, STAGNANT = 0.05, 2
"""Mixtures of twins spread by 0.06 to 0.2, which is five times their noise or more."""
LARGEST_ERROR = 0.4
REDUNDANCY = 1.2
"""Intensities for each unknown. Noise and extended objects are fitted with 0.6 to 1.1."""
FLAT = 0.97
"""The squared mean of the amplitudes over their mean square. It is π/4 for speckle."""
LOOSE = 300
"""These two only name a cause. Particles behind a beamstop were found up to a looseness of 170."""
FEW_PHOTONS = 100
"""For each point of the support."""
