"""`rt.compare`."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import joblib
from tqdm.auto import tqdm

from redtab.checks.comparison import plan
from redtab.checks.comparison.plan import Cell, Result, Size, Sweep
from redtab.checks.comparison.store import Store
from redtab.checks.comparison.summary import tidy_table
from redtab.checks.comparison.workers import on_cores, on_dask
from redtab.core.arguments import checked, one_or_many
from redtab.core.domain import Domain
from redtab.core.errors import InputError, require_known, unknown
from redtab.core.files import check_writable
from redtab.domains.builtin import registry
from redtab.domains.own_file import from_file
from redtab.report.comparison import FILES, Comparison

MAX_SEEDS = 100
MAX_DOSES = 50
_ATTACKS = ("label-flip", "backdoor", "evasion", "extraction")
_VICTIMS = ("logistic", "forest", "xgboost")
_DEFENSES = ("trigger-scan", "out-of-fold", "random-removal", "monotone", "decisions-only", "noise")
_QUICK_DEFENSES = ("trigger-scan", "out-of-fold", "decisions-only")
_HIGHEST_DOSE = {plan.POISONED: 0.5, plan.COST: math.inf, plan.QUERIES: 200_000}

Source = str | os.PathLike[str] | Domain


@checked
def compare(
    domains: Source | Iterable[Source] | None = None,
    *,
    attacks: Iterable[str] | None = None,
    defenses: Iterable[str] | None = None,
    victims: Iterable[str] | None = None,
    doses: Mapping[str, Sequence[float]] | None = None,
    seeds: int = 3,
    seed: int = 0,
    quick: bool = False,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    dask: str | None = None,
    progress: bool = True,
) -> Comparison:
    """Run attacks, defenses and victims on each domain, with so many `seeds` from `seed` on.

    A domain is a built-in one's name, a description file or a `Domain`; the default is every
    built-in one at hand. `doses` replaces the strengths of some attacks. With a folder `out`, each
    finished cell is stored there and never worked out again, and the table and the page are
    saved. The work runs in `jobs` processes (by default one a core), or on the Dask cluster
    whose scheduler is at `dask`. The table is the same either way.
    """
    if not 1 <= seeds <= MAX_SEEDS or seed < 0 or (jobs is not None and jobs < 1):
        raise InputError(f"Give 1 to {MAX_SEEDS} seeds, a seed from 0 up, and 1 job or more.")
    if out is not None:
        check_writable(Path(out), list(FILES))
    size = plan.QUICK if quick else plan.FULL
    chosen = _names(defenses, _QUICK_DEFENSES if quick else _DEFENSES)
    require_known("defense", chosen, [plan.NO_DEFENSE, *plan.DEFENSES])
    strengths = _doses(_names(attacks, _ATTACKS), doses or {}, quick)
    loaded, notes = _load(domains, size)
    guarding = [name for name in chosen if name != plan.NO_DEFENSE]
    sweep = Sweep(
        list(loaded), _names(victims, _VICTIMS), strengths, guarding, range(seed, seed + seeds)
    )
    if not (sweep.domains and sweep.victims and sweep.doses):
        raise InputError("A comparison needs a domain, a victim and an attack.")
    store = None if out is None else Store(Path(out) / "cells", loaded, size)
    results, computed = _run(sweep, loaded, size, store, jobs, dask, progress)
    table = tidy_table(sweep, loaded, results)
    comparison = Comparison(table, tuple(notes), quick, computed, len(results) - computed)
    if out is not None:
        comparison.save(out)
    return comparison


def _names(given: Iterable[str] | None, default: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(one_or_many(default if given is None else given)))


def _doses(
    attacks: list[str], given: Mapping[str, Sequence[float]], quick: bool
) -> dict[str, list[float]]:
    require_known("attack", attacks, plan.ATTACKS)
    require_known("attack of this comparison", given, attacks)
    doses = {}
    for name in attacks:
        attack = plan.ATTACKS[name]
        stated = given.get(name, attack.quick_doses if quick else attack.doses)
        doses[name], highest = sorted(set(map(float, stated))), _HIGHEST_DOSE[attack.unit]
        within = all(0 < dose <= highest and math.isfinite(dose) for dose in doses[name])
        whole = attack.unit != plan.QUERIES or all(dose.is_integer() for dose in doses[name])
        if not (within and whole and 1 <= len(doses[name]) <= MAX_DOSES):
            raise InputError(
                f"Give {name} 1 to {MAX_DOSES} doses ({attack.unit}), "
                f"each above 0 and at most {highest:g}."
            )
    return doses


def _load(
    sources: Source | Iterable[Source] | None, size: Size
) -> tuple[dict[str, Domain], list[str]]:
    notes = []
    if sources is None:
        sources = [n for n in registry.NAMES if registry.usable(n)]
        absent = [name for name in registry.NAMES if name not in sources]
        notes += [
            f"{name} was left out. Run `redtab fetch {name}` for its data." for name in absent
        ]
    loaded: dict[str, Domain] = {}
    for source in [sources] if isinstance(sources, str | os.PathLike | Domain) else sources:
        domain = _domain(source).sample(size.rows, size.rows)
        name, copies = domain.name, 1
        while name in loaded:
            name = f"{domain.name} {(copies := copies + 1)}"
        # Workers get no column that the comparison does not use, such as an identifier.
        used = [*domain.features, domain.target]
        train, test = domain.train[used], domain.test[used]
        roles = {"family": None, "source": None, "sensitive": None}
        domain = replace(domain, threat=domain.threat.normalized())
        loaded[name] = replace(domain, train=train, test=test, **roles)  # type: ignore[arg-type]
        notes.append(
            f"{name}: {len(train):,} training rows, {len(test):,} test rows and "
            f"{len(domain.features)} features, of which an attacker may change "
            f"{len(domain.threat.changes)}; {domain.decision}. {' '.join(domain.notes)}".strip()
        )
    return loaded, notes


def _domain(source: Source) -> Domain:
    if isinstance(source, Domain):
        return source
    if source in registry.NAMES:
        return registry.real_or_simulated(str(source))
    if Path(source).suffix.lower() == ".toml":
        return from_file(source)
    if Path(source).is_file():
        raise InputError(f"Describe {source} with `redtab init`, and give the description instead.")
    raise unknown("domain", source, registry.NAMES)


def _run(
    sweep: Sweep,
    domains: Mapping[str, Domain],
    size: Size,
    store: Store | None,
    jobs: int | None,
    dask: str | None,
    progress: bool,
) -> tuple[dict[Cell, Result], int]:
    """Every cell's result, and how many of them this run worked out."""
    results: dict[Cell, Result] = {}

    def unfinished(cells: Iterable[Cell]) -> list[Cell]:
        stored = {cell: store.get(cell) if store else None for cell in cells}
        results.update({cell: result for cell, result in stored.items() if result})
        return [cell for cell, result in stored.items() if result is None]

    batches = defaultdict(list)
    for cell in (wanted := unfinished(sweep.cells())):
        batches[cell.batch].append(cell)
    if not wanted:
        return results, 0
    _check_victims(sweep.victims)
    # Another run in the same folder may have finished a batch in the meantime.
    due: Iterator[list[Cell]] = filter(None, map(unfinished, batches.values()))
    if dask is None:
        finished = on_cores(domains, due, size, min(jobs or joblib.cpu_count(), len(batches)))
    else:
        finished = on_dask(domains, due, size, dask)
    computed = 0
    with tqdm(total=len(wanted), unit="cell", delay=1, disable=None if progress else True) as bar:
        for batch in finished:
            for cell, result in batch:
                results[cell] = result
                if store:
                    store.put(cell, result)
            computed += len(batch)
            bar.update(len(batch))
    return results, computed


def _check_victims(names: Sequence[str]) -> None:
    # Listing the victims loads their libraries, which only the workers need for the usual ones.
    if not set(names) <= set(_VICTIMS):
        from redtab.models.victims import VICTIMS

        require_known("victim", names, VICTIMS)
