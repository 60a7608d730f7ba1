"""The defenses to run when nothing is known about the poison."""

import numpy as np
import pandas as pd

from redtab.core.arguments import checked
from redtab.core.arrays import Mask
from redtab.core.domain import Domain
from redtab.defenses.data.provenance import reject_sources
from redtab.defenses.data.scan.scanning import scan_domain
from redtab.defenses.data.suspects import suspects


@checked
def default_defenses(domain: Domain, *, seed: int = 0) -> pd.DataFrame:
    """Flag invalid records, rows that carry a trigger, and harmful sources, with the `reason`.

    An invalid record is one that breaks the domain's schema.
    Sources are tested if the domain names a column of them. None of the three needs a guess at
    the amount of poison, and each leaves clean data alone. The score counts those that object.
    """
    scan, rejected = scan_domain(domain), harmful_sources(domain, seed)
    faults = domain.schema.explain(domain.train).to_numpy(dtype=object)
    objections = [scan.flagged.to_numpy(), faults != "", rejected]
    reasons = [
        scan.reasons.to_numpy(),
        "is not a valid record: " + faults,
        "comes from a source that harms the model",
    ]
    score = np.array(objections, dtype=np.float64).sum(axis=0)
    verdicts = suspects(domain.train, score, score > 0)
    return verdicts.assign(reason=np.select(objections, reasons, ""))


def harmful_sources(domain: Domain, seed: int = 0) -> Mask:
    """The training rows that `reject_sources` flags, if the domain names several sources."""
    if domain.source is None or domain.train[domain.source].nunique(dropna=False) < 2:
        return np.zeros(len(domain.train), dtype=bool)
    return reject_sources(domain, seed=seed)["flagged"].to_numpy()
