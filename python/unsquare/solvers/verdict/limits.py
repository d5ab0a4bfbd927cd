"""Every threshold that a verdict rests on, with its evidence.

"The sweep" is the study `verdicts` of the benchmarks.
"""

import math

# Whether a fit is real

EXACT = 1.5e-4
"""A residual that only rounding explains: three times the default tol of single precision."""
CHANCE = 0.3
"""The residual that the best fit to unrelated intensities stays below."""
CHANCE_AMONG_CONJUGATES = 0.18
"""The same under a real matrix, where a fit may follow x on some rows, its conjugate on others."""
LOCAL_MINIMUM = 0.7
"""Evidence, in nats for each unknown, that is worth a second look. Local minima score about 0.4."""
SIGNIFICANT = 1.3
"""Evidence that no local minimum of a random operator has reached in the sweep."""
FEWEST_SPARE = 12
"""Among fewer spare intensities, noise cannot be told from a local minimum."""
DETERMINED = 1.15
"""Intensities for each unknown below which least squares is frail; near 1.03 it fails."""
HELD_SHARE = 0.04
"""Of the measurements, and never above an eighth of the spare ones, so that the search is hardly
the harder for it."""
FEWEST_HELD = 32
"""Fewer give the held-out misfit to no better than an eighth."""
OVERFITTED = 2.0
"""The most that held-out data may be missed by, over what the fit's own misfit predicts. True fits
score 0.9 to 1.4."""

# Where theory gives the error

LARGE = 1000
"""From this many unknowns on, message passing follows its theory within a few percent."""
TINY = 32
"""Below this many, anything can happen."""
CONTRAST = 0.2, 1.3
"""The variance of |z|² over that of speckle. Above, a few fields hold much of the light. Below,
one bright field is added to them all, which hides the rest of their phase."""
NEARLY_REAL = 0.5
"""The `realness` of x, over the contrast, above which a real matrix's fields favour one phase."""
UNEXPLAINED = 0.1
"""The share of its variance that message passing leaves to no channel when the channel is right."""
THIN = 0.2
"""If ordinary points hold less of its power, x is a few bright ones, which may lie elsewhere."""
COMPACT = 0.7
"""The same for an x on a third of its array. Its patterns are oversampled, so that an adaptive
prior with few of them leaves up to fifty times the error of theory."""
COMPACT_ERROR = 1e-4, 0.05
"""Theory's error above which that adds little: with an intensity for each unknown, and fewer."""
SPECKLED_ERROR = 0.001
"""The same for one complex pattern behind a mask of uneven modulus, where it is up to sixfold."""
FEW_POINTS = 3.5
"""The fields of fewer are not Gaussian: two points have four times the error of theory."""
PAIR = 2.2
"""Two equal points, with a little noise."""
MOVABLE_POINTS = 8
"""Behind three masks of ±1, this many may have the same patterns in another of 4,096 places."""
FAINT_NOISE = 0.01
"""Of the mean intensity. Below it, message passing finds x or nothing."""

# Whether the model is right

SUSPECT = 0.01
"""The least residual whose cause is looked for. Below it, an error is as small."""
NOISE_MARGIN = 1.3
"""`Detector.amplitude_variance` is good to a fifth, and a fit's share of the noise to a tenth."""
WRONG_MODEL = 0.3
"""The share of the misfit's variance, beyond the noise, that the message speaks of."""
BEYOND_STATED = 0.75
"""The same share, at which the misfit is twice the noise that was stated."""
UNVOUCHED = 0.7
"""Of the error that a misfit would cause if it were no noise, the least that is reported when
nothing tells the noise's level. Twice that covers it."""
DULL = 0.8
"""The contrast of y, over that of speckle, below which a background or amplitudes are suspected."""
PULL = 1.5
"""How many times more of the misfit a forbidden step must remove than it would of noise."""
SPIKY = 3
"""The mean of y², over that of speckle, which no noise of a detector reaches."""
BETTER_READING = 0.5
"""Another reading of the data is named if it takes the noise's variance down by this factor."""

# Whether x could be otherwise

KICK = 0.25
"""Of the norm of x: far above any error worth having, and within the reach of a descent."""
FRESH_NOISE = 0.5
"""Of the data's own. The whole of it would often move the fit to another minimum."""
EMPTY = 2.5
"""In errors of a point. Noise alone exceeds it at one point in 500, too few to join two parts."""
LOOSE = 0.3
"""The share of a kick that the data do not take back, if they leave x undetermined."""
REGAINED = 2.0
"""The error that a compact x has beyond theory, over how far one refit lands from it: 0.5 to 4."""
WEAK = 1.3
"""The measured error over a random operator's, above which a few directions may hold most of it."""
MOST_WEAKNESS = 2.5
"""The same, up to which message passing's own error is right once it is scaled by it."""
CURVATURE = 3
"""Where a few directions hold it, a large error e exceeds the linear one by about this times e."""
RARE = 3.5
"""In standard deviations: an error in few directions exceeds twice its estimate once in 4,000."""
NEAR = 1.1
"""Residuals within this factor may change places once the fits are finished."""
APART = 1.5
"""In errors. Two fits with independent errors are √2 apart."""
SAME = 0.01
"""Fits that are closer, beyond their errors, are one and the same."""
FAVOURED = 0.3
"""A fit with this much of its power where the prior expects it rules out one with a third as much.
A white signal has an eightieth."""
RIVAL_CHI_SQUARE = 12
"""The truth fits worse than another signal by this much at most one time in 3,700."""
RIVAL_SCATTER = 3
"""Standard deviations of χ² between two minima. In the sweep, a wrong one has led by two."""

# How large an error may be

EXACT_ERROR = 1e-3
"""The most that the default tol leaves in x, if the data are exact."""
MODELLED_ERROR = math.sqrt(0.5)
"""Where message passing explains the data: x holds more of the signal than of anything else."""
FITTED_ERROR = 0.5
"""Otherwise, since the error is then found by linearising."""
SYSTEMATIC_ERROR = 0.25, 0.35
"""Of the part that a wrong model causes, off and on random operators. More may not show."""
