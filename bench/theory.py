"""The time for one value and for a curve of 100, each with nothing remembered of the channel."""

from timing import describe_machine, header, race, row  # isort: split

import numpy as np

import unsquare as us
from unsquare import theory
from unsquare.theory.model import forget

CURVE = np.linspace(1.05, 8, 100)


def channels(field):
    return {
        "Noiseless": us.Noiseless(),
        "σ = 0.01": us.GaussianNoise(0.01),
        "σ = 0.5": us.GaussianNoise(0.5),
        "1 photon": us.PoissonNoise(1),
        "10 photons": us.PoissonNoise(0.1),
        "1,000 photons": us.PoissonNoise(1e-3),
        "Gap": us.GapChannel.balanced(real=field == "real"),
    }


def milliseconds(function, *arguments, **options):
    def from_scratch():
        forget()
        function(*arguments, **options)

    return f"{1e3 * race({'call': from_scratch}, rounds=3, seconds=0)['call']:.0f}"


def overlap(delta, channel, **model):
    gap = isinstance(channel, us.GapChannel)
    best = np.sign if gap else theory.optimal_preprocess(channel, field=model["field"])
    return theory.predicted_overlap(best, delta, channel, **model)


def main():
    describe_machine()
    print("Milliseconds for one value / for 100 values of δ, with orthogonal matrices.")
    header("Field", "Channel", "δ_u", "δ_ℓ", "Overlap of T*", "State evolution", "MMSE")
    for field in "complex", "real":
        for name, channel in channels(field).items():
            cells = [
                milliseconds(threshold, channel, field=field)
                for threshold in (theory.spectral_threshold, theory.information_threshold)
            ]
            for function in overlap, theory.state_evolution, theory.mmse:
                model = {"field": field, "ensemble": "orthogonal"}
                cells.append(
                    " / ".join(milliseconds(function, d, channel, **model) for d in (4, CURVE))
                )
            row(field, name, *cells)
    print(f"\nExact recovery thresholds: {milliseconds(theory.exact_recovery_thresholds)} ms")


if __name__ == "__main__":
    main()
