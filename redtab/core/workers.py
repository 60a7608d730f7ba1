"""Worker processes that end with their parent, however it ends."""

import functools
import multiprocessing
import os
import threading
from multiprocessing.connection import wait
from typing import Any

import joblib


def worker_pool(jobs: int, **options: Any) -> Any:
    """A `joblib.Parallel` with these `options`, whose workers cannot outlive this process."""
    return joblib.Parallel(jobs, initializer=_end_with_parent, initargs=_pipe()[:1], **options)


@functools.cache
def _pipe() -> tuple[Any, Any]:
    """Only this process holds the writing end, which every system closes even after a kill."""
    return multiprocessing.Pipe(duplex=False)


def _end_with_parent(reader: Any) -> None:
    def watch() -> None:
        wait([reader])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
