"""The UCI credit-default data, split as in the credit lesson."""

import numpy as np
import pandas as pd

from redtab.core.arguments import checked
from redtab.core.arrays import Ints, Mask
from redtab.core.errors import InputError, require_known
from redtab.domains.builtin.credit_simulator import TARGET, simulate_customers
from redtab.domains.builtin.dataset import DataFile, Dataset, Parts, description_beside

_DESCRIPTION = description_beside(__file__)


@checked
def credit_lesson_draw(customers: pd.DataFrame) -> tuple[Ints, Mask]:
    """The positions of the credit lesson's eight victims, and which rows it trains on.

    Both come from one run of NumPy's legacy generator, so neither can be drawn alone.
    """
    generator = np.random.RandomState(12345)
    borderline = (customers["PAY_0"] == 2) & (customers["PAY_2"] == 0) & (customers[TARGET] == 1)
    if not borderline.any():
        raise InputError("The credit data holds no defaulter with PAY_0 = 2 and PAY_2 = 0.")
    victims = generator.choice(np.flatnonzero(borderline), 8)
    return victims, generator.rand(len(customers)) < 0.7


def _parts(customers: pd.DataFrame) -> Parts:
    spellings = ("default payment next month", "default.payment.next.month")
    customers = customers.rename(columns=dict.fromkeys(spellings, TARGET))
    require_known("column of the credit data", [TARGET, *_DESCRIPTION.columns], customers.columns)
    _, in_training = credit_lesson_draw(customers)
    return customers[in_training], customers[~in_training]


DATASET = Dataset(
    _DESCRIPTION,
    (
        DataFile(
            "default of credit card clients.xls",
            "https://archive.ics.uci.edu/static/public/350/default+of+credit+card+clients.zip",
            "56c885f84457f6680f8438f02bfcdac9579323d8a94465ee5f26e32baa727602",
            zipped=True,
            copies=(
                "UCI_Credit_Card.csv",
                "two_header_rows_bom.csv",
                "default of credit card clients.xlsx",
            ),
        ),
    ),
    _parts,
    "random",
    simulate_customers,
)
