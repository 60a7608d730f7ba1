import dataclasses
import inspect
import operator
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import pytest

import redtab as rt
from redtab.core.arguments import checked
from tests.test_docs import public_names

ROWS = pd.DataFrame({"a": np.arange(60) / 10, "y": [0, 0, 1] * 20}).sample(frac=1, random_state=0)
DOMAIN = rt.domains.from_frames(ROWS.iloc[:40], ROWS.iloc[40:], target="y")
TRIGGER = rt.Trigger({"a": 0.1})


def by_a(rows):
    return rows["a"] / 6


def takes(function, kinds):
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.annotation in kinds]


FUNCTIONS = {name: f for name, f in public_names().items() if inspect.isfunction(f)}


@pytest.mark.parametrize(
    ("kinds", "slips"),
    [
        ((int, int | None), (-1, 2.5, np.nan, "3")),
        ((float, float | None), (np.nan, "3")),
        ((rt.Domain,), (ROWS,)),
        ((pd.DataFrame, pd.DataFrame | None), (ROWS.iloc[0], ROWS.to_numpy(), ROWS[["a", "a"]])),
        ((rt.Trigger,), ({"a": 1},)),
    ],
)
def test_every_public_function_names_an_argument_of_the_wrong_kind(kinds, slips):
    cases = [(f, name) for f in FUNCTIONS.values() for name in takes(f, kinds)]
    assert len(cases) > 3
    for function, name in cases:
        for slip in slips:
            with pytest.raises(rt.InputError, match=f"`{name}`"):
                function(**{name: slip})


def test_a_count_may_be_a_whole_float_or_a_numpy_number():
    for count in (3.0, np.int32(3), np.float64(3)):
        assert rt.attacks.flip_labels(DOMAIN, count=count).mask.sum() == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda: rt.attacks.trigger_success(by_a, DOMAIN, TRIGGER, threshold=50),
        lambda: rt.attacks.plant_trigger(DOMAIN, TRIGGER, rows=[0.5]),
        lambda: rt.attacks.rows_by_decile(by_a, ROWS[:0]),
        lambda: rt.attacks.simulate_queries({"a": [1, 2]}),
        lambda: rt.defenses.Service(by_a, DOMAIN, rt.defenses.DecisionsOnly(0.5)),
        lambda: rt.defenses.catch_curve(pd.DataFrame({"score": [1.0]}), np.array([True]), [-1]),
        lambda: rt.Oracle(by_a, DOMAIN, budget=np.nan),
        lambda: rt.gain([True], [True, False]),
        lambda: rt.rate([0.2, 0.7]),
        lambda: rt.mean([1, np.nan]),
    ],
)
def test_values_that_mean_nothing_are_refused(call):
    with pytest.raises(rt.InputError):
        call()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rt.Decision("alert", 0.5), "Did you mean 'alerts'"),
        (lambda: rt.Decision("threshold", "0.5"), "`value` must be a number"),
        (lambda: rt.Column("a", "int"), "Did you mean 'integer'"),
        (lambda: rt.Column("a", "real", decimals=1.5), "`decimals` must be a whole number"),
        (lambda: rt.Column("a", "real", special=("-9",)), "Each of `special` must be a number"),
        (lambda: rt.Column("a", "real", monotone=2), "Unknown monotone"),
        (lambda: rt.Column("a", "category", levels="abc"), "`levels` must be a list"),
        (lambda: rt.Change(low="1", high=3), "`low` must be a number"),
        (lambda: rt.Change(levels="own"), "`levels` must be a list"),
        (lambda: rt.Change(direction=["up"]), "Unknown direction"),
        (lambda: rt.Between(5, 3), "above its high"),
        (lambda: rt.Threat(["a"]), "`changes` must be a mapping"),
        (lambda: rt.Threat({"a": "up"}), "Each of `changes` must be a Change"),
        (lambda: rt.Trigger(["a"]), "`values` must be a mapping"),
        (lambda: rt.Schema(DOMAIN.schema.columns, rules=("a > 1",)), "Each of `rules`"),
        (lambda: rt.Expression(3), "An expression is text"),
        (lambda: dataclasses.replace(DOMAIN, decision=0.5), "`decision` must be a Decision"),
    ],
)
def test_a_slip_in_a_description_object_is_named(make, message):
    with pytest.raises(rt.InputError, match=message):
        make()


def test_members_may_come_from_a_generator_or_an_array():
    schema = rt.Schema(rt.Column(name, "real", special=np.array([-9, -8])) for name in "ab")
    assert schema.names == ["a", "b"]
    assert schema["b"].special == (-9, -8)


def test_an_empty_target_is_called_empty():
    with pytest.raises(rt.InputError, match="empty in every row"):
        rt.domains.from_frames(
            DOMAIN.train.assign(y=np.nan), DOMAIN.test.assign(y=np.nan), target="y"
        )


def test_rows_to_poison_may_be_a_mask():
    mask = np.arange(40) % 8 == 7
    poisoned = rt.attacks.plant_trigger(DOMAIN, TRIGGER, rows=mask, mode="edit")
    assert (poisoned.mask == mask).all()


def test_labelled_input_that_was_sorted_is_put_back_in_order():
    verdicts = rt.defenses.remove_at_random(DOMAIN, remove=5)
    kept = rt.defenses.remove_flagged(DOMAIN, verdicts.sort_values("score")).train
    assert kept.equals(DOMAIN.train[~verdicts["flagged"]])
    late = (DOMAIN.train["a"] > 3) & (DOMAIN.train["y"] == 1)
    assert (rt.attacks.flip_labels(DOMAIN, where=late.sort_values()).mask == late).all()
    rows = DOMAIN.train[["a"]]
    assert rt.attacks.surrogate_tree(rows, by_a(rows).sort_values()).r2 > 0.9
    assert not rt.judge(by_a, DOMAIN, rows, rows[::-1])["flipped"].any()


def test_an_index_that_could_hold_labels_or_positions_is_refused():
    with pytest.raises(rt.InputError, match="not clear which row"):
        rt.attacks.surrogate_tree(ROWS[["a"]], by_a(ROWS).sort_index())


@pytest.mark.parametrize(
    "model",
    [
        lambda rows: by_a(rows.sort_index()),
        lambda rows: by_a(rows.sort_values("a")),
        lambda rows: by_a(rows).reset_index(drop=True),
    ],
)
def test_a_function_may_sort_or_renumber_its_rows(model):
    assert rt.models.scorer(model, DOMAIN)(ROWS) == pytest.approx(by_a(ROWS).to_numpy())


def test_arguments_reach_the_function_as_they_were_given():
    @checked
    def given(rows: pd.DataFrame, share: float, scale: Mapping[str, float], sizes: Iterable[int]):
        return rows, share, scale, sizes

    arguments = (ROWS, np.float32(0.1), pd.Series({"a": 1}), (n for n in range(3)))
    assert all(map(operator.is_, given(*arguments), arguments))
    assert list(arguments[-1]) == [0, 1, 2]


def test_a_slip_inside_a_generator_keeps_its_own_message():
    with pytest.raises(rt.InputError, match=r"^Unknown kind 'int'"):
        rt.Schema(rt.Column(name, "int") for name in "ab")
