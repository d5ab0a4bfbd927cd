"""How an item's candidates stand, alone and against each other."""

import math

from unsquare.solvers.verdict import limits
from unsquare.solvers.verdict.case import Candidate, Case


def is_modelled(case: Case, c: Candidate) -> bool:
    """Whether message passing accounts for the misfit.

    It predicts each field without that field's own intensity, so it holds every one of them out.
    """
    if not (c.informed and c.covered):
        return False
    problem = case.problem
    # With little noise, a solve that stops short of a fit has as likely lost its way.
    level = max(problem.noise.level[case.row], problem.noise.read(case.row))
    noisy = not problem.noise.is_native or level > limits.FAINT_NOISE
    predicted = c.excess < limits.UNEXPLAINED * c.variance
    if problem.A.shape[1] >= limits.LARGE:
        # A sharp prior leaves so little error that faint noise stands out from it.
        counted = (
            not (predicted or c.anchored) and case.detector.known and not unexplained(case, c)[1]
        )
        modelled = (noisy or c.close) and (predicted or c.anchored or counted)
    else:
        modelled = predicted and (noisy or c.exact or (c.close and c.anchored))
    if not modelled or c.error < limits.FITTED_ERROR:
        return modelled
    # A faint estimate rests on the theory alone, which is frail near its threshold or with bounds.
    return case.redundancy > limits.DETERMINED and not problem.saturated_count[case.row]


def follows_theory(case: Case, c: Candidate) -> bool:
    size = case.problem.A.shape[1] * (4 if c.anchored else 1)
    return size >= limits.LARGE and is_modelled(case, c)


def is_plausible(case: Case, c: Candidate) -> bool:
    """Whether it explains the data well enough to be worth judging."""
    if is_modelled(case, c):
        return c.error < limits.MODELLED_ERROR
    if c.covered:
        evident = c.evidence > limits.LOCAL_MINIMUM or _leaves_only_noise(case, c)
        return evident and c.error < limits.FITTED_ERROR
    if c.exact or not case.problem.noise.is_native:
        return True
    # Nothing says what chance can do here, but one amplitude for all the data must do worse.
    chance = case.problem.parts / limits.NEAR * case.detector.spread
    return c.spare >= limits.FEWEST_SPARE and c.residual < limits.CHANCE and c.variance < chance


def _leaves_only_noise(case: Case, c: Candidate) -> bool:
    """Then no signal could show more evidence."""
    known = (c.informed or case.detector.known) and c.spare > c.fitted
    return known and c.residual < limits.CHANCE and unexplained(case, c)[1] == 0


def is_sound(case: Case, c: Candidate) -> bool:
    return c.settled and is_plausible(case, c)


def needs_measuring(case: Case, c: Candidate) -> bool:
    understated = c.compact and c.error < limits.COMPACT_ERROR[case.redundancy < 0.9]
    return not c.covered or understated or (case.problem.A.shape[1] < limits.TINY and not c.exact)


def needs_rivals(case: Case, c: Candidate) -> bool:
    """Whether nothing rules out another signal, far from this one, with the same intensities."""
    prior, tiny = case.problem.plan.prior, case.problem.A.shape[1] < limits.TINY / 4
    placeless = prior is not None and not prior.learned and case.problem.oversampling <= 2
    if c.covered and not (c.points < math.inf or tiny or placeless):
        return False
    return case.rivalled is None or case.distance(c.x, case.rivalled) > limits.CHANCE


def rests_on_prior(case: Case, c: Candidate) -> bool:
    """Whether only the user's prior or channel makes it a fit, so least squares cannot check it."""
    prior, native = case.problem.plan.prior, case.problem.noise.is_native
    chosen = prior is not None and not prior.learned and case.redundancy <= limits.DETERMINED
    return c.informed and (chosen or not (native or c.residual < limits.CHANCE))


def unexplained(case: Case, c: Candidate) -> tuple[float, float]:
    """For speckled fields: the variance that no noise accounts for, and its share of the misfit."""
    problem, scatter = case.problem, 4 / math.sqrt(max(c.spare, 1))
    left = c.excess - (3 * min(problem.plan.tol, 1)) ** 2
    # What stands out from message passing's own variance by less is chance, or a flaw in the prior.
    if c.exact or not left > c.informed * (limits.UNEXPLAINED + scatter / 2) * c.variance:
        return 0, 0
    shot, read = problem.noise.has_shot, problem.noise.has_read
    rest = case.detector.without(shot=shot, read=read) if c.informed else case.detector
    noise, unmodelled = (problem.parts * d.speckle_variance for d in (case.detector, rest))
    left = max(left - (limits.NOISE_MARGIN + scatter) * unmodelled, 0)
    return left, left / (c.excess + noise - unmodelled)


def is_confirmed(case: Case, c: Candidate) -> bool:
    """Whether it is more than a local minimum."""
    significant, prior = c.evidence > limits.SIGNIFICANT, case.problem.plan.prior
    if c.confirmed or (c.exact and (significant or c.held_out >= 0)):
        return True
    # A local minimum has a misfit beyond the noise, unless the start was sure to be near x.
    plain = c.covered and (unexplained(case, c)[1] < limits.WRONG_MODEL or not case.detector.known)
    if plain and significant and case.problem.A.shape[1] >= limits.TINY:
        return True
    # An overfitted x0 can hold message passing where it is, if few intensities are spare.
    free = c.origin != "x0" or case.redundancy > limits.DETERMINED
    if free and (plain or not (prior and prior.confining)) and follows_theory(case, c):
        return True
    return is_sound(case, c) and bool(agreements(case, c))


def agreements(case: Case, c: Candidate) -> list[float]:
    """How far it is from each sound fit, of another origin, that is near enough to bear it out."""
    # Constant starts are alike, so their agreement counts only for a fit that predicts well.
    predicts = c.held_out < limits.OVERFITTED and c.systematic < limits.UNEXPLAINED
    predicts &= c.close or case.detector.known
    alike = "constant" if c.origin.startswith("constant") and not predicts else None
    others = [o for o in case.candidates if o.origin != c.origin and is_sound(case, o)]
    far = [(case.distance(o.x, c.x), o.error) for o in others if o.origin.split()[0] != alike]
    # Theory may overstate a structured operator's error, so what counts as near has a limit.
    return [d for d, error in far if d <= max(min(max(error, c.error), limits.CHANCE), 1e-3)]


def best_of(case: Case) -> Candidate:
    every = case.candidates
    if len(every) == 1 or any(c.spread for c in every):
        return max(every, key=lambda c: c.spread is not None)
    if not case.is_tall:
        likely = [c for c in every if not (c.compact and any(_rules_out(o, c) for o in every))]
        return min(likely, key=lambda c: (c.spare < 1, c.error + (not c.settled) - c.polished))
    least = min(c.residual for c in every)
    good = [c for c in every if c.exact] or [
        c for c in every if not c.residual > limits.NEAR * least
    ]
    likely = [c for c in good if not any(_rules_out(other, c) for other in good)]
    if (best := min(likely, key=lambda c: 0 if c.exact else c.residual)).exact:
        return best
    # With noise, message passing has used the prior and the likelihood, and least squares has not.
    for c in sorted(every, key=lambda c: not c.polished):
        relied_on = not needs_measuring(case, c) or rests_on_prior(case, c)
        if c.informed and relied_on and is_sound(case, c):
            near = case.distance(c.x, best.x) < limits.APART * (c.error + best.error)
            if near or not is_plausible(case, best):
                return c
    return best


def rivals(case: Case, best: Candidate) -> list[Candidate]:
    """The others that fit so nearly as well that any could be the truth."""
    # Each fit takes up noise of its own, whose χ² has a variance of twice the numbers fitted.
    scatter = 2 * math.sqrt(min(best.fitted, max(best.spare, 0)))
    margin = limits.RIVAL_CHI_SQUARE + limits.RIVAL_SCATTER * scatter
    if not best.informed and best.systematic > limits.WRONG_MODEL:  # Which is no χ².
        margin = max(margin, 2 * best.spare * math.log(limits.NEAR))

    def could_be(c: Candidate) -> bool:
        if c.exact:
            return c.informed or case.is_tall
        alike = (c.informed, c.polished) == (best.informed, best.polished)
        return alike and c.residual < best.residual * math.exp(margin / (2 * max(best.spare, 6)))

    return [c for c in case.candidates if c is not best and could_be(c) and not _rules_out(best, c)]


def _rules_out(a: Candidate, b: Candidate) -> bool:
    return a.favoured > max(limits.FAVOURED, 3 * b.favoured) and (b.compact or not b.covered)
