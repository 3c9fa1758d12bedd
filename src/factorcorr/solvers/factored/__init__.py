"""One solver for (4.6), (5.5)-(5.7) and (6.3), working on thin factors.

The low-rank part is ``V @ V.T``. A rectangular ``U @ W.T`` is the corner of that product for
``V = [U; W]``, so its cell (i, j) is cell (i, height + j), and nothing else differs.
"""
