"""NSL-KDD: real, public connection records with named attacks."""

import numpy as np
import pandas as pd

from redtab.domains.builtin.dataset import DataFile, Dataset, description_beside

_FOLDER = (
    "https://raw.githubusercontent.com/defcom17/NSL_KDD/27bbbdf5c5cccf9970b8b6037a0f19dc09c5a0a9"
)


def _labelled(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(label=(rows["attack_type"] != "normal").astype(np.int64))


DATASET = Dataset(
    description_beside(__file__),
    (
        DataFile(
            "KDDTrain+_20Percent.txt",
            f"{_FOLDER}/KDDTrain%2B_20Percent.txt",
            "7ea86479faab5ca2190b7f18b4982fb058ce5bf2b46e0e1017d0d9ef90f9c16e",
        ),
        DataFile(
            "KDDTest+.txt",
            f"{_FOLDER}/KDDTest%2B.txt",
            "fa46b0935342616aa83b7c2578db355b6a7aaabbc492248172c7a1e8b7ab8f84",
        ),
    ),
    lambda train, test: (_labelled(train), _labelled(test)),
    "given",
)
