"""Repeating checks over models, doses, defenses and seeds: the audit and the comparison both."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import joblib
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from redtab.checks.check import Check, Outcome, Trial
from redtab.checks.context import Context, Settings
from redtab.checks.preparation import Subject
from redtab.checks.store import Store, code_version
from redtab.checks.workers import on_cores, on_dask
from redtab.core.errors import InputError
from redtab.core.estimates import pooled
from redtab.core.finding import Finding

Subjects = Mapping[str, Subject]
# What a job gave, or the finding that says why it gave nothing.
Result = Trial | Outcome | Finding


class Job(NamedTuple):
    """One trial. A dose of 0 is the control of a check that retrains."""

    domain: str
    victim: str
    check: str
    defense: str
    dose: float
    seed: int
    explains: bool = False


class Runner:
    """Runs `checks` on `subjects`, the victims of each domain, and keeps the `results`."""

    def __init__(
        self, subjects: Mapping[str, Subjects], checks: Mapping[str, Check], settings: Settings
    ) -> None:
        self.subjects, self.checks, self.settings = subjects, checks, settings
        self.results: dict[Job, Result] = {}
        self.computed = 0

    def repeats(self, job: Job, seeds: Iterable[int]) -> list[Job]:
        """`job` with each seed, and then any controls that are jobs of their own."""
        jobs = [job._replace(seed=s, explains=job.explains and s == job.seed) for s in seeds]
        check = self.checks[job.check]
        controlled = check.retrains and not check.run and job.dose
        return jobs + [one._replace(dose=0.0, explains=False) for one in jobs if controlled]

    def run(
        self,
        jobs: Iterable[Job],
        *,
        workers: int | None = 1,
        dask: str | None = None,
        store: Store | None = None,
        memo: dict[Hashable, Any] | None = None,
        progress: bool = False,
        starting: Callable[[Job], None] = lambda _: None,
    ) -> None:
        """Do the jobs that are not in the `store`. Those in this process share any `memo`."""
        if workers is not None and workers < 1:
            raise InputError(f"Give 1 job or more, not {workers}.")

        def unfinished(jobs: Iterable[Job]) -> list[Job]:
            stored = {job: store.get(job) if store else None for job in jobs}
            self.results |= {job: value for job, value in stored.items() if value}
            return [job for job, value in stored.items() if value is None]

        batches = defaultdict(list)
        for job in (wanted := unfinished(jobs)):
            batches[self._batch(job)].append(job)
        if not wanted:
            return
        workers = min(workers or joblib.cpu_count(), len(batches))
        here = workers == 1 and dask is None
        settings = replace(self.settings, one_thread=self.settings.one_thread or not here)
        work = partial(_work, self.checks, settings, code_version(), memo if here else None)

        def tasks() -> Iterator[tuple[str, list[Job]]]:
            # Another run in the same folder may have finished a batch in the meantime.
            for batch in filter(None, map(unfinished, batches.values())):
                starting(batch[0])
                yield batch[0].domain, batch

        if dask is None:
            finished = on_cores(work, self.subjects, tasks(), workers)
        else:
            finished = on_dask(work, self.subjects, tasks(), dask, self._lost)
        silent = None if progress else True
        with tqdm(total=len(wanted), unit="trial", delay=1, disable=silent) as bar:
            for results in finished:
                for job, result in results.items() if store else ():
                    store.put(job, result)  # type: ignore[union-attr]
                self.results |= results
                self.computed += len(results)
                bar.update(len(results))

    def trials(self, job: Job, seeds: Sequence[int]) -> tuple[list[Any], list[Any]]:
        """What each seed's job gave, and the hits of each seed's control."""
        values: list[Any] = [self.results[one] for one in self.repeats(job, seeds)]
        own, apart = values[: len(seeds)], values[len(seeds) :]
        controls = [getattr(v, "hits", v) for v in apart] or [getattr(v, "control", v) for v in own]
        return own, controls

    def finding(self, job: Job, seeds: Sequence[int]) -> Finding:
        """The finding of `job` over these seeds, or the worst reason why there is none."""
        check, (own, controls) = self.checks[job.check], self.trials(job, seeds)
        if failures := [value for value in (*controls, *own) if isinstance(value, Finding)]:
            return min(failures, key=lambda failure: failure.status != "error")
        try:
            if check.run:
                names = ("estimate", "control", "effect")
                estimates: Any = {n: pooled([getattr(one, n) for one in own]) for n in names}
                found = None if own[0].found is None else all(one.found for one in own)
                at_most = max((one.at_most for one in own if one.at_most is not None), default=None)
                safe = all(one.proved_safe for one in own)
                whole = replace(own[0], found=found, at_most=at_most, proved_safe=safe, **estimates)
                return check.grade(whole, job.seed)
            return check.grade(check.outcome(job.dose, own, controls), job.seed)
        except Exception as error:
            return check.failure(error, job.seed)

    def _batch(self, job: Job) -> tuple[object, ...]:
        """A batch shares its costly step: a filtered table, a clean model or a search."""
        shared, check = (job.domain, job.seed, job.defense), self.checks[job.check]
        apart = job.dose if check.retrains and not check.run else job.victim
        return (*shared, job.check, apart) if job.dose else shared

    def _lost(self, jobs: list[Job], error: Exception) -> dict[Job, Result]:
        return {job: self.checks[job.check].failure(error, job.seed) for job in jobs}


def _work(
    checks: Mapping[str, Check],
    settings: Settings,
    version: str,
    memo: dict[Hashable, Any] | None,
    subjects: Subjects,
    jobs: list[Job],
) -> dict[Job, Result]:
    """The result of each job of one batch. A job that fails does not stop the others."""
    if version != code_version():
        raise InputError("A worker has other versions of redtab or its libraries.")
    import redtab.models.training  # noqa: F401  Only the libraries that are loaded can be limited.

    shared = {} if memo is None else memo
    # One thread a worker: the cores are not oversubscribed, and sums keep their order.
    with threadpool_limits(1) if settings.one_thread else nullcontext():
        return {
            job: checks[job.check].attempt(
                Context(
                    subjects[job.victim], settings, job.seed, job.defense, job.explains, shared
                ),
                job.dose,
            )
            for job in jobs
        }
