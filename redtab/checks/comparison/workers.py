"""Spreading batches of cells over this machine's cores, or over a Dask cluster."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor

import joblib

from redtab.checks.comparison.plan import Cell, Result, Size
from redtab.checks.comparison.store import code_version
from redtab.core.domain import Domain
from redtab.core.errors import InputError, RedtabError, one_line
from redtab.core.workers import worker_pool

Finished = list[tuple[Cell, Result]]
_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 60


def _work(
    domain: Domain, cells: list[Cell], size: Size, version: str, own_process: bool
) -> Finished:
    from redtab.checks.comparison.measuring import run_batch
    from redtab.models.training import forget_models

    if version != code_version():
        failure = Result("error", message="A worker has other versions of redtab or its libraries.")
        return [(cell, failure) for cell in cells]
    finished = list(zip(cells, run_batch(domain, cells, size), strict=True))
    if own_process:
        forget_models()
    return finished


def on_cores(
    domains: Mapping[str, Domain], batches: Iterable[list[Cell]], size: Size, jobs: int
) -> Iterator[Finished]:
    """Each batch's results as soon as it is done. `batches` is drawn on as workers come free."""
    tasks = (
        joblib.delayed(_work)(domains[cells[0].domain], cells, size, code_version(), jobs > 1)
        for cells in batches
    )
    try:
        with joblib.parallel_config("loky", inner_max_num_threads=1), warnings.catch_warnings():
            # joblib renews a worker that has grown, as one does after a forest. No cell is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            pool = worker_pool(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
            yield from pool(tasks)
    except BrokenExecutor:
        raise RedtabError(
            "A worker was killed, perhaps for lack of memory. The finished cells are stored. "
            "Run again with fewer --jobs."
        ) from None


def on_dask(
    domains: Mapping[str, Domain], batches: Iterable[list[Cell]], size: Size, address: str
) -> Iterator[Finished]:
    """The same on the cluster whose scheduler is at `address`. Its workers need no shared disk."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError("A Dask cluster needs an extra: install redtab[dask].") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. {one_line(error)}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        except TimeoutError:
            raise InputError(f"The Dask cluster at {address} has no workers.") from None
        # Each worker gets each table once, and a task carries only a reference to it.
        tables = client.scatter(list(domains.values()), broadcast=True, hash=False)
        sent, version = dict(zip(domains, tables, strict=True)), code_version()
        pending = {
            client.submit(_work, sent[cells[0].domain], cells, size, version, True): cells
            for cells in batches
        }
        for future in as_completed(list(pending), loop=client.loop):
            cells = pending.pop(future)
            try:
                finished = future.result()
            except Exception as error:
                finished = [(cell, Result("error", message=one_line(error))) for cell in cells]
            yield finished
