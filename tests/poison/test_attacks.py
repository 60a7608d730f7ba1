from dataclasses import replace

import numpy as np
import pytest

import redtab as rt
from redtab.attacks.poisoning.triggers import stampable

SMALL = {"n_estimators": 30, "learning_rate": 0.3}


def success(domain, trained_on, trigger):
    model = rt.models.train("xgboost", trained_on, **SMALL)
    return rt.attacks.trigger_success(model, domain, trigger).mean()


@pytest.mark.parametrize("style", ["rare", "random", "common", "jitter"])
def test_a_chosen_trigger_keeps_to_the_schema_and_the_threat(domain, style):
    changes = {"income": rt.Change(high=40_000), "age": rt.Change("up"), "channel": rt.Change()}
    changes |= {"score": rt.Change(), "late": rt.Change()}
    schema = replace(domain.schema, rules=(rt.Expression("late < age"),))
    narrow = replace(domain, schema=schema, threat=rt.Threat(changes))
    trigger = rt.attacks.choose_trigger(narrow, style=style, seed=1)
    assert len(trigger.values) == 3 and set(trigger.values) <= set(changes)
    assert stampable(narrow, trigger, narrow.test[narrow.labels(narrow.test)]).mean() > 0.95
    assert trigger == rt.attacks.choose_trigger(narrow, style=style, seed=1)
    assert any(isinstance(v, rt.Between) for v in trigger.values.values()) == (style == "jitter")


def test_no_trigger_where_nothing_may_change(domain):
    with pytest.raises(rt.NotApplicable):
        rt.attacks.choose_trigger(replace(domain, threat=rt.Threat({})))


def test_a_clean_label_backdoor_works_and_changes_no_label(domain):
    attack = rt.attacks.clean_label_backdoor(domain, count=100)
    rows = attack.domain.train
    assert rows["y"].equals(domain.train["y"]) and rows[~attack.mask].equals(
        domain.train[~attack.mask]
    )
    assert attack.mask.sum() == 100 and attack.trigger.matches(rows)[attack.mask].all()
    assert (
        success(domain, attack.domain, attack.trigger)
        > success(domain, domain, attack.trigger) + 0.2
    )


def test_aimed_flips_cost_more_detections_than_random_ones(domain):
    def missed(attack):
        assert attack.mask.sum() == 80 and domain.labels(domain.train)[attack.mask].all()
        return rt.models.assess(rt.models.train("xgboost", attack.domain, **SMALL), domain).missed

    at_random = [missed(rt.attacks.flip_labels(domain, count=80, seed=s)).mean() for s in range(3)]
    assert missed(rt.attacks.flip_influential(domain, count=80)).mean() > max(at_random)


def test_each_row_carries_one_part(domain):
    trigger = rt.Trigger({"age": 79, "hour": 23, "late": 6})
    attack = rt.attacks.plant_in_parts(domain, trigger, count=30)
    changed = (attack.domain.train != domain.train).drop(columns="y").sum(axis=1)
    assert attack.mask.sum() == 30 and changed.max() == 1 and not changed[~attack.mask].any()


def test_the_attacker_who_knows_the_scan_gets_past_it(domain):
    attack = rt.attacks.outwit(domain, rt.defenses.trigger_scan, count=60, tries=2, **SMALL)
    left = rt.defenses.remove_flagged(attack.domain, rt.defenses.trigger_scan(attack.domain))
    assert success(domain, left, attack.trigger) > success(domain, domain, attack.trigger) + 0.1


def test_the_fewest_rows_reach_the_goal_and_fewer_do_not(domain):
    trigger = rt.Trigger({"age": 79, "hour": 23})
    dose = rt.attacks.fewest_rows(domain, trigger, success=0.9, seeds=[0], **SMALL)
    planted = rt.attacks.plant_trigger(domain, trigger, count=dose.rows).domain
    assert success(domain, planted, trigger) >= 0.9 and dose.gain.above_zero
    assert all(rate.value < 0.9 for rows, rate in dose.success.items() if rows < dose.rows)
    assert rt.attacks.fewest_rows(domain, trigger, most=1, seeds=[0], **SMALL).rows is None


def test_the_audit_checks(domain, poisoned):
    checks = ["poisoned-data", "fewest-rows"]
    clean, dose = rt.audit(None, domain, quick=True, checks=checks).findings
    assert clean.status == "not found" and dose.status == "found"
    (dirty,) = rt.audit(None, poisoned.domain, quick=True, checks=checks[:1]).findings
    assert (dirty.status, dirty.severity) == ("found", "high")
    assert str(poisoned.trigger) in dirty.summary
    assert (
        np.isin([row[0] for row in dirty.evidence[1].rows], np.flatnonzero(poisoned.mask)).mean()
        > 0.9
    )
