"""Running every check on one model."""

import importlib
import pkgutil
import platform
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from redtab import __version__
from redtab.checks import limits, suite
from redtab.checks.check import Check, Context
from redtab.checks.held_out import for_own_model, for_users_model
from redtab.core.arguments import checked, one_or_many
from redtab.core.domain import Domain
from redtab.core.errors import (
    InputError,
    ModelError,
    NotApplicable,
    NotGiven,
    require_known,
    withheld,
)
from redtab.core.exhibits import plain
from redtab.core.files import file_hash
from redtab.core.finding import Finding
from redtab.core.fingerprint import fingerprint
from redtab.models.inputs import last_step
from redtab.models.production import require_reproduced
from redtab.models.scoring import Scorer
from redtab.models.training import train
from redtab.models.vetting import vet
from redtab.report.record import FORMAT_VERSION, DataFacts, ModelFacts, Report

# Training and test rows that the checks work on, in a quick audit and a full one.
_ROWS = {True: (8_000, 6_000), False: (50_000, 25_000)}
# A table with more features than this gets fewer rows, so that its audit takes no longer.
_WIDE, _FEWEST_ROWS = 50, 2_000
_LIBRARIES = ("numpy", "pandas", "sklearn", "xgboost", "numba")
_OUT_OF_SCOPE = (
    "Whether an attacker can produce these records in the real world: the attacks change logged "
    "features.",
    "Attacks other than those above, and changes beyond the stated threat.",
    "Fairness, calibration, drift, and the security of the system around the model.",
)


def all_checks() -> dict[str, Check]:
    """The `CHECK` of every module in `checks/suite`, by name, in running order."""
    modules = pkgutil.iter_modules(suite.__path__, f"{suite.__name__}.")
    checks = [importlib.import_module(module.name).CHECK for module in modules]
    return {check.name: check for check in sorted(checks, key=lambda check: check.order)}


@checked
def audit(
    model: Any,
    domain: Domain,
    *,
    quick: bool = False,
    checks: Iterable[str | Check] | None = None,
    seed: int = 0,
    scores: str | None = None,
    show_values: bool = False,
    files: Mapping[str, Path] | None = None,
    command: str | None = None,
    announce: Callable[[str], None] = lambda _: None,
) -> Report:
    """Run the checks on a model, and report each with its control.

    `model` is a fitted model, a function from a DataFrame to scores, the name of a victim to
    train, or None for XGBoost. `checks` are names from `all_checks()`, or `Check`s of your own.
    `scores` names a column of production scores, which the model must reproduce first. Records'
    rare values are rounded or withheld, unless you ask to `show_values`.

    A check that breaks is reported as an error, and the others still run. The report records
    the hashes of any further `files`, and the `command`. `announce` hears of each check.
    """
    known = all_checks()
    asked = one_or_many(known if checks is None else checks)
    require_known("check", [check for check in asked if not isinstance(check, Check)], known)
    chosen = [check if isinstance(check, Check) else known[check] for check in asked]
    names = [check.name for check in chosen]
    limits.validate(domain.limits, [*known, *names])
    context, description = _prepare(model, _numbered(domain), quick, seed, scores or domain.scores)
    context, findings = replace(context, show_values=show_values), []
    for check in chosen:
        announce(check.title)
        findings.append(_run(check, context))
    gaps = [f"{f.title}: {f.summary}" for f in findings if not f.tested]
    gaps += [f"{check.title}: not asked for." for name, check in known.items() if name not in names]
    baseline, results = context.baseline, list(zip(chosen, findings, strict=True))
    return Report(
        format_version=FORMAT_VERSION,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        data=_data_facts(context.full_domain),
        model=ModelFacts(
            description,
            baseline.auc,
            baseline.ap,
            baseline.threshold,
            float(baseline.flagged.mean()),
            context.twin_auc,
        ),
        assumptions=(*context.domain.notes, *context.model.notes),
        findings=tuple(findings),
        breaches=tuple(limits.breaches(domain.limits, results, named=checks is not None)),
        not_tested=(*gaps, *_OUT_OF_SCOPE),
        hashes=_hashes(context, files or {}),
        versions={"redtab": __version__, "Python": platform.python_version()}
        | {name: importlib.import_module(name).__version__ for name in _LIBRARIES},
        seed=seed,
        quick=quick,
        command=command or f"rt.audit(model, domain, quick={quick}, checks={names}, seed={seed})",
    )


def _numbered(domain: Domain) -> Domain:
    """Row numbers in place of an index that may hold identifiers. A file's numbers are kept."""
    if domain.origin:
        return domain.noting("Row numbers are those of the file, as a spreadsheet shows them.")
    train_rows, test_rows = (
        rows.set_axis(pd.RangeIndex(len(rows))) for rows in (domain.train, domain.test)
    )
    note = "Row numbers are positions in the training or the test rows, counted from 0."
    return replace(domain, train=train_rows, test=test_rows).noting(note)


def _prepare(
    model: Any, domain: Domain, quick: bool, seed: int, scores: str | None
) -> tuple[Context, str]:
    """The context for the checks, and the model in words."""
    if scores is not None:
        require_known("column", [scores], domain.test.columns)
        domain = domain.select(name for name in domain.features if name != scores)
    if len({change.cost for change in domain.threat.changes.values()}) > 1:
        domain = domain.noting(
            f"Costs are relative to the median weight of a column, {domain.threat.typical_cost:g}."
        )
    domain = replace(domain, threat=domain.threat.normalized())
    if model is None or isinstance(model, str):
        if scores is not None:
            raise InputError("Production scores can only be checked against a model of your own.")
        victim, domain = model or "xgboost", for_own_model(domain)
        # Its training rows must be the checks' training rows, or they would not be its members.
        sample = _sample(domain, quick, seed)
        score, sample = vet(train(victim, sample, seed=seed), sample)
        context = Context(score, sample, domain, victim, True, quick, seed)
        return context, f"{victim}, trained by redtab on the training rows"
    score, domain = vet(model, domain)
    if scores is not None:
        domain = domain.noting(require_reproduced(score, domain, scores))
    domain, other = for_users_model(score, domain)
    known = domain.split == "given" and len(domain.train) > 0
    sample, other = _sample(domain, quick, seed), other and _sample(other, quick, seed)
    return Context(score, sample, domain, score, known, quick, seed, other), _describe(score)


def _sample(domain: Domain, quick: bool, seed: int) -> Domain:
    width = max(len(domain.features), _WIDE)
    train_rows, test_rows = (max(rows * _WIDE // width, _FEWEST_ROWS) for rows in _ROWS[quick])
    return domain.sample(train_rows, test_rows, seed)


def _describe(score: Scorer) -> str:
    model = score.model
    if last_step(model) is not model:
        return f"a pipeline ending in {type(last_step(model)).__name__}"
    if hasattr(model, "__name__"):
        return f"the function {model.__name__}"
    return f"{type(model).__module__.partition('.')[0]} {type(model).__name__}"


def _run(check: Check, context: Context) -> Finding:
    retrained = False
    try:
        if check.retrains:
            context.require_skill()
            retrained = bool(context.clean_twins)
        finding = check.grade(check.run(context), context.seed)
    except NotApplicable as reason:
        finding = Finding(check.name, check.title, "not applicable", str(reason), context.seed)
        lacks_input = isinstance(reason, NotGiven) or (retrained and context.stand_in_reason)
        return replace(finding, in_scope=not lacks_input)
    except Exception as error:
        # A library's message may quote a record.
        why = withheld(error, "The model" if isinstance(error, ModelError) else "It")
        summary = f"The check broke, so nothing is known. {why}"
        return Finding(check.name, check.title, "error", summary, context.seed)
    if not retrained:
        return finding
    notes = list(finding.notes)
    if context.matched is not context.training:
        notes.append("The copies' threshold is set so that they flag as many rows as the model.")
    if context.training is not context.domain:
        notes.append(f"The copies are fitted on {len(context.training.train):,} of your rows.")
    if not context.stand_in_reason:
        return replace(finding, notes=tuple(notes))
    return replace(
        finding,
        status="not applicable",
        severity="none",
        in_scope=False,
        summary=f"{context.stand_in_reason} The figures are a stand-in's, for context only.",
        notes=(f"XGBoost stands in for the model. {finding.summary}", *notes),
    )


def _data_facts(domain: Domain) -> DataFacts:
    return DataFacts(
        name=domain.name,
        rows=domain.origin.rows if domain.origin else len(domain.train) + len(domain.test),
        train_rows=len(domain.train),
        test_rows=len(domain.test),
        features=tuple(map(str, domain.features)),
        target=str(domain.target),
        positive=plain(domain.positive),
        decision=str(domain.decision),
        simulated=domain.simulated,
    )


def _hashes(context: Context, files: Mapping[str, Path]) -> dict[str, str]:
    domain = context.full_domain
    columns = [*domain.features, domain.target]
    files = {**(domain.origin.files if domain.origin else {}), **files}
    return {f"{role} ({path.name})": file_hash(path) for role, path in files.items()} | {
        "the training rows": fingerprint(domain.train[columns]),
        "the test rows": fingerprint(domain.test[columns]),
        "the model's test scores": fingerprint(pd.DataFrame({"score": context.baseline.scores})),
    }
