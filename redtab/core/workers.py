"""Worker processes that end with their parent, however it ends."""

import functools
import multiprocessing
import os
import sys
import threading
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import joblib


def worker_pool(jobs: int, **options: Any) -> Any:
    """A `joblib.Parallel` with these `options`, whose workers cannot outlive this process."""
    return joblib.Parallel(jobs, initializer=_start, initargs=(_pipe()[0], Path.cwd()), **options)


@functools.cache
def _pipe() -> tuple[Any, Any]:
    """Only this process holds the writing end, which every system closes even after a kill."""
    return multiprocessing.Pipe(duplex=False)


def _start(reader: Any, folder: Path) -> None:
    sys.path.append(str(folder))  # A model may have been imported from there.

    def watch() -> None:
        wait([reader])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
