"""Lensless benches in files."""
