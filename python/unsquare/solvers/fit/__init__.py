"""The joint fit of an object and the instrument that has measured it."""
