"""Genomic prediction for plant breeding: fast, paired cross validation on Dask."""

import lazy_loader

# The scientific libraries take seconds to import, so each name in __init__.pyi loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
