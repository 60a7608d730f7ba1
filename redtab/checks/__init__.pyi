from .check import Check as Check
from .check import Outcome as Outcome
from .check import Trial as Trial
from .check import all_checks as all_checks
from .context import Context as Context
from .guard_trial import GuardTrial as GuardTrial
from .guard_trial import standard_guards as standard_guards
