"""The errors that redtab raises on purpose. Each message is one line that a user can act on."""

import difflib
import logging
from collections.abc import Iterable


class RedtabError(Exception):
    """Base of every deliberate error."""


class InputError(RedtabError, ValueError):
    """A file, table, option or request that cannot be used. The command line exits with 2."""


class ModelError(InputError):
    """A model that cannot be loaded, or whose answers are not scores."""


class NotApplicable(RedtabError):
    """A test that cannot run on this model or data. It is never a pass."""


class NotGiven(NotApplicable):
    """A test that needs something, such as training rows, which the user did not supply."""


class BudgetExceeded(RedtabError):
    """An attack asked the oracle for more rows than it was allowed."""


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, with the nearest spelling."""
    options = [str(option) for option in known]
    by_lower_case = {option.lower(): option for option in options}
    if close := difflib.get_close_matches(str(name).lower(), by_lower_case, n=1):
        return InputError(f"Unknown {what} {name!r}. Did you mean {by_lower_case[close[0]]!r}?")
    more = ", ..." if len(options) > 15 else "."
    return InputError(f"Unknown {what} {name!r}. Choose from: {', '.join(options[:15])}{more}")


def require_known(what: str, names: Iterable[object], known: Iterable[object]) -> None:
    """Raise `unknown` for the first of `names` that is not among `known`."""
    options = dict.fromkeys(known)
    for name in names:
        if name not in options:
            raise unknown(what, name, options)


def one_line(error: BaseException) -> str:
    """Another library's error as one short line."""
    text = " ".join(str(error).split("Stack trace")[0].split())[:300]
    return text if isinstance(error, RedtabError) else f"{type(error).__name__}: {text}"


def withheld(error: BaseException, who: str = "The model") -> str:
    """A model's own error, for a note or a report. It may quote a record, so it is only logged."""
    cause = error.__cause__ if isinstance(error, RedtabError) else error
    if cause is None:
        return one_line(error)
    logging.getLogger("redtab").warning("%s raised %r", who, one_line(cause))
    return f"{who} raised {type(cause).__name__}. Its message was logged."
