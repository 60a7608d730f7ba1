"""The network course's connection log, split by day."""

import pandas as pd

from redtab.core.errors import require_known
from redtab.domains.builtin.dataset import DataFile, Dataset, Parts, description_beside
from redtab.domains.builtin.flows_simulator import simulate_flows

_DESCRIPTION = description_beside(__file__)
_COLUMNS = [*_DESCRIPTION.columns, "label", "attack_type", "ticket_opened", "day"]
_ADDRESS = "https://raw.githubusercontent.com/aalbata/machine-learning-for-cybersecurity"


def _parts(flows: pd.DataFrame) -> Parts:
    require_known("column of flows.csv", _COLUMNS, flows.columns)
    late = flows["day"] >= _DESCRIPTION.split.test_from
    return flows.loc[~late, _COLUMNS], flows.loc[late, _COLUMNS]


DATASET = Dataset(
    _DESCRIPTION,
    # No checksum is published for this file, so a download is checked by its columns.
    (DataFile("flows.csv", f"{_ADDRESS}/main/data/flows.csv", None),),
    _parts,
    "time",
    simulate_flows,
)
