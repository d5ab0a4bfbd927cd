"""The same jobs in other libraries.

Each has ``diffraction(masks)`` and ``dense(matrix)``, which give `Products`, or None for what it
cannot do. solvephase and deepinv also have ``eigenvector`` and ``recipes``.
"""
