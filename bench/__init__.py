"""unsquare's benchmarks. `scripts/bench` installs the peers and runs `python -m bench`."""
