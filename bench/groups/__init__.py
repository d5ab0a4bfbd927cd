"""Each module here is a group: its ``rows(run)`` measures and yields rows. These are the titles."""

GROUPS = {
    "product": "One product D_n·v",
    "operators": "Operators and `measure`",
    "spectral": "`spectral`",
    "noisy": "From photon counts to a finished image",
    "image": "From exact intensities to a finished image",
    "methods": "`reconstruct`: methods, channels, priors and operators",
    "layouts": "`reconstruct`: the core's own transforms against FFTW",
    "stacks": "Batches, files and Dask",
    "theory": "Theory, the slowest of 14 channels and fields",
    "command": "Import and the command, from launch to exit",
    "instruments": "Each instrument and prior, through files and the command",
    "formats": "Reading each format",
    "memory": "Peak memory, beyond the user's own arrays",
    "manners": "Beside other work",
    "accuracy": "Accuracy at 512²",
}

# Slow, so they run only when named.
STUDIES = {
    "paper": "The paper's power iteration against Lanczos, 820 × 1280",
    "tuning": "The peers' usual settings against a wide search",
    "patterns": "Relative error against the number of patterns",
    "verdicts": "Verdicts on seeded problems",
    "ensembles": "Simulation against theory",
    "scans": "Ptychography",
    "scan_errors": "Errors of simulated scans",
    "benches": "Holograms and modulator benches",
    "bench_errors": "Verdicts on simulated holograms and benches",
    "lone_patterns": "Lone patterns",
    "quality": "Priors and noise at 512²",
}
