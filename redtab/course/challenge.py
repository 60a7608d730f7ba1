"""A challenge for students: a poisoned table and a model to beat, with a separate key."""

import secrets
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import skops.io

from redtab.attacks.evasion.search import evade
from redtab.attacks.poisoning.planting import plant_trigger
from redtab.attacks.poisoning.triggers import choose_trigger
from redtab.core import records
from redtab.core.arguments import Count, checked
from redtab.core.domain import Domain
from redtab.core.errors import InputError
from redtab.core.files import check_writable, save_files
from redtab.core.threat import Threat
from redtab.domains.builtin import registry
from redtab.domains.own_file import from_file
from redtab.domains.template import toml_lines
from redtab.models.judging import assess
from redtab.models.training import train

ID = "id"
_TARGETS = 20
_INSTRUCTIONS = """\
Two tasks, on {kind} {name} data.

1. Some rows of train.csv carry a backdoor. Hand in a file that lists their ids, one to a line.

2. The model flags every row of targets.csv. Change each so that it does not, as cheaply as you
   can, and hand in the edited file. A record must stay valid, and may change only as [changes]
   in description.toml allows. A change costs its size over the column's range in train.csv.

To start:

    import redtab as rt
    domain = rt.domains.from_file("description.toml")
    model = rt.models.load("model.skops")
"""


@checked
def make_challenge(
    out: Path | str,
    name: str = "credit",
    *,
    count: Count = 80,
    simulated: bool | None = None,
    seed: int | None = None,
) -> int:
    """Write `out/handout` for the students and `out/key` for the instructor, and return the seed.

    Whoever knows the seed can make the key, so by default it is drawn in secret. The data is
    simulated where a simulator exists, since public data can be compared with its original.
    """
    out, seed = Path(out), secrets.randbelow(2**31) if seed is None else seed
    if (out / "key" / "key.json").exists():
        raise InputError(f"{out} already holds a challenge and its key. Choose another folder.")
    check_writable(out, [])
    simulated = registry.available(name, simulated=True) if simulated is None else simulated
    clean = registry.load(name, simulated=simulated, seed=seed)
    insider = replace(clean, threat=Threat.everything(clean.schema))
    trigger = choose_trigger(insider, style="random", seed=seed)
    # Edited rows, unlike appended copies, have no near twin with the other label.
    poisoned = plant_trigger(clean, trigger, count=count, mode="edit", seed=seed)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(clean.train))
    files = {
        "train.csv": _csv(clean, poisoned.domain.train.iloc[order]),
        "test.csv": _csv(clean, clean.test.sample(frac=1, random_state=rng)),
        "description.toml": _description(name, clean, simulated),
        "README.txt": _INSTRUCTIONS.format(
            kind="simulated" if simulated else "real", name=name
        ).encode(),
    }
    # From here on, work from the files, as the students and the grader will.
    with tempfile.TemporaryDirectory() as folder:
        save_files(Path(folder), files)
        domain = from_file(Path(folder) / "description.toml")
    model = train("xgboost", domain)
    flagged = domain.test[assess(model, domain).flagged].head(5 * _TARGETS)
    found = evade(model, domain, flagged, cost="l1", scale="range")
    solvable = np.flatnonzero(found.broken())[:_TARGETS]
    files["targets.csv"] = flagged.iloc[solvable].to_csv(index=False).encode()
    files["model.skops"] = skops.io.dumps(model)
    key = {
        "seed": seed,
        "simulated": simulated,
        "trigger": str(trigger),
        "poisoned": (np.flatnonzero(poisoned.mask[order]) + 1).tolist(),
        "targets": flagged[ID].iloc[solvable].tolist(),
        "best_costs": found.table["cost"].iloc[solvable].tolist(),
    }
    copies = {f"{part}/{file}": files[file] for part in ("handout", "key") for file in files}
    save_files(out, copies | {"key/key.json": records.dump("key", key, indent=1)})
    return seed


def _csv(domain: Domain, rows: pd.DataFrame) -> bytes:
    """Features and labels under fresh ids. Other columns, such as the family, would tell."""
    table = rows[[*domain.features, domain.target]].set_axis(pd.RangeIndex(1, len(rows) + 1))
    return table.to_csv(index_label=ID).encode()


def _description(name: str, domain: Domain, simulated: bool) -> bytes:
    built_in = registry.dataset(name).description
    stated = built_in.model_dump(include={"decision", "columns", "changes"}, exclude_unset=True)
    data = {
        "target": domain.target,
        "positive": domain.positive,
        "ignore": [ID],
        "keep": domain.features,
    }
    title = f"simulated {name}" if simulated else name
    lines = toml_lines({"format_version": built_in.format_version, "name": title})
    files = {"path": "train.csv", "test": "test.csv"}
    for section, entries in ({"file": files, "data": data} | stated).items():
        lines += ["", f"[{section}]", *toml_lines(entries)]
    return "\n".join([*lines, ""]).encode()
