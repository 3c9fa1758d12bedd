"""Valid correlation matrices from imperfect data, and low-rank + sparse decomposition."""

import lazy_loader

# Names load on first use, so that the command line starts without NumPy or scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
