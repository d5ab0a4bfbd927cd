"""Estimates of x that are eigenvectors."""
