"""Keeping BLAS to one thread while redtab does small matrix work.

Its idle threads spin for a while after each call, and NumPy and SciPy each have a pool of their
own. On two cores that makes a logistic regression, or a search beside it, twice as slow.
"""

import functools
from contextlib import AbstractContextManager
from typing import Any

import scipy.linalg  # noqa: F401  The controller sees only the libraries that are loaded.
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Also makes sums come out the same on any number of cores."""
    limit: AbstractContextManager[Any] = _controller().limit(limits=1, user_api="blas")
    return limit
