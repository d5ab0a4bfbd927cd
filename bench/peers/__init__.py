"""The same jobs in other libraries.

Each has ``diffraction(masks)`` and ``dense(matrix)``, which give `Products`, or None for what it
cannot do. solvephase and deepinv also have ``eigenvector`` and ``recipes``.

cdtools and ptychi serve scans alone. Their ``passes(scan, settings)`` yields a `Prediction` after
each pass, and their settings are ``QUICKEST``, to a rough fit, and ``LOWEST``.
"""
