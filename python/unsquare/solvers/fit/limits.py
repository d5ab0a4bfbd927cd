"""Every threshold of the joint fit, with its evidence.

"The simulations" are the studies `scan_errors` and `bench_errors` of the benchmarks.
"""

# The descent

STAGES = 6, 10, 15, 20, 30
"""In steps. The charts are renewed after each, and change most at first."""
FIRST_LOOK, TRIAL, LONGEST = 50, 110, 400
"""In steps: before the data or the start are doubted; for another start; and at most."""
PATIENCE, SETTLED = 4, 0.005
"""A fit has settled when so many steps gain no more than this share of the noise that its
unknowns take up, or of a large misfit that is no noise."""
HOPELESS = 0.03
"""It has also settled if the next step promises only this share of that gain."""
EXACT = 20
"""A misfit may be so much less than the error that it leaves."""
MOST_TRIES = 3
"""Of screening or rehearsing. The simulations gain nothing by more."""
KEPT_BACK = 0.4
"""Of the passes, to measure the error."""
LEAST_PASSES = 40
"""With fewer there is no time to judge, so nothing is held out."""

# What is refined

CHANCE = 4
"""Freeing some unknowns must promise this many times what noise would give, and five more."""
EARLY_GAIN = 0.01
"""And this share of the loss before the fit has settled, when any freedom promises something."""
WORTH = 0.02
"""Of a misfit that is no noise. A flaw of the camera that explains less is not worth its time: on
measured scans, each adds a third to a pass and changes x by far less than its error."""
RICH = 0.125
"""A model that has gained this share by being enlarged is enlarged again. On measured scans, each
pair of modes gains a quarter of what the last did, and adds half to the time."""
LOST = 1.05
"""A plainer model whose held misfit is so many times larger after a few steps will not catch up."""
DECISIVE, RIVAL = 30, 0.05
"""A loss that is lower by so many variances, and this share of what is no noise, is final."""

# The prior

FIRST_LESSONS, TURN_STEPS = 3, 3
"""How often a learned prior sees its first image, and the steps of the data's turn."""
LEAST_PULL = 0.05
"""Of the data's own stiffness. With less, a turn leaves the prior nothing to hold on to."""
PRIOR_GAIN = 0.003
"""The fall in the held misfit that is worth another turn."""

# The verdict

NOISE_MARGIN = 1.15
"""Of the known noise, the most that a right fit leaves."""
LARGE_MISFIT = 2e-3
"""That of a hundred photons. With no sign of noise in the values, it calls for a second look."""
SLIGHT = 0.2
"""The share of a misfit that may seem to be no noise, since that is known only to a fifth."""
UNPREDICTED = 0.35
"""Of the held values' contrast beyond noise, the most that a fit may miss. Measured scans leave
under a tenth."""
BORNE_OUT = 0.25
"""Of x's lead over a blank in the fitted values, the least that the held ones must show. With a
contrast error r they show (1 − r²) / (1 + r²), and for pure noise −0.5 to 0.1."""
DOUBTFUL, LARGEST_DOUBTFUL_ERROR = 0.1, 0.15
"""If more than the first goes unpredicted, the fit may be a local minimum, which the second is
too large to rule out."""
ROUGH, LOOSE = 4, 10
"""How much less settled the middle of a scan, and a rehearsal, may be."""
UNSEEN_BIAS = 0.35
"""Of a prior's own error, in squares, the part that lies in detail which it has removed."""
LOPSIDED = 2
"""The squared error over the held misfit, where four holograms that are well apart give one."""
WIDENING = 1.1
"""A rehearsal errs either way. This leaves nearly all simulated errors under twice the estimate."""
LARGEST_ERROR = 0.35
"""Beyond this a rehearsal no longer shows how far the truth is."""
