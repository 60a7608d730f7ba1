"""Loading and fetching a built-in domain by name."""

import tempfile
from pathlib import Path

from redtab.core.arguments import checked
from redtab.core.domain import Domain
from redtab.core.errors import InputError, require_known
from redtab.domains.assembly import assemble
from redtab.domains.builtin import credit, flows, nsl_kdd
from redtab.domains.builtin.dataset import Dataset, cache_folder

DATASETS = {"credit": credit.DATASET, "flows": flows.DATASET, "nsl-kdd": nsl_kdd.DATASET}
NAMES = tuple(DATASETS)


def dataset(name: str) -> Dataset:
    require_known("domain", [name], DATASETS)
    return DATASETS[name]


def available(name: str, *, simulated: bool = False) -> bool:
    """Whether `load` would find this domain's real data, or has a simulator for it."""
    source = dataset(name)
    return source.simulate is not None if simulated else all(f.find() for f in source.files)


def usable(name: str) -> bool:
    """Whether `real_or_simulated` has anything to give."""
    return available(name) or available(name, simulated=True)


def real_or_simulated(name: str) -> Domain:
    """The real data if it is at hand, and otherwise the simulator's if there is one."""
    return load(name, simulated=usable(name) and not available(name))


def fetch(name: str) -> list[Path]:
    """Download a domain's files into the user's cache, unless they are at hand, and list them.

    The files enter the cache only once their checksums match and they have been read.
    """
    source, cache = dataset(name), cache_folder()
    found = [file.find() for file in source.files]
    if all(found):
        return [path for path in found if path]
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        drafts = [file.download(Path(folder)) for file in source.files]
        source.read(drafts)
        return [draft.replace(cache / draft.name) for draft in drafts]


@checked
def load(name: str, *, simulated: bool = False, seed: int = 0) -> Domain:
    """A built-in domain: "credit", "flows" or "nsl-kdd".

    Real data is looked up in the folder REDTAB_DATA, then in the user's cache; nothing is
    downloaded. With `simulated`, the rows are invented from `seed` instead.
    """
    source = dataset(name)
    if simulated:
        if source.simulate is None:
            raise InputError(f"{name} has no simulator. Run `redtab fetch {name}` for its data.")
        train, test = source.parts(source.simulate(seed))
    else:
        if missing := [file.name for file in source.files if file.find() is None]:
            raise InputError(
                f"{missing[0]!r} was not found. Run `redtab fetch {name}`, or set REDTAB_DATA "
                "to the folder that holds it."
            )
        train, test = source.read([path for file in source.files if (path := file.find())])
    train.attrs, test.attrs = {}, {}
    notes = ("The data is simulated. Run `redtab fetch` for the real data.",) if simulated else ()
    return assemble(
        source.description, train, test, split=source.split, simulated=simulated, notes=notes
    )
