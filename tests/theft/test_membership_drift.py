"""A difference between training and test rows is no leak, and hides no large one."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import redtab as rt
from benchmarks import drift
from redtab.attacks.privacy.ranking import Ranking


def finding(model, domain):
    return rt.audit(model, domain, quick=True, checks="membership")["membership"]


@pytest.mark.parametrize("change", drift.CHANGES)
def test_only_a_model_that_memorises_leaks(change, monkeypatch):
    monkeypatch.setattr(drift, "ROWS", 1000)
    leaks = drift.leaks(drift.simulated, change, seed=20)
    assert [name for name in leaks if leaks[name]] == ["XGBoost", "Forest"]


def test_the_audit_tells_drift_from_a_leak(model, forest, domain):
    test = domain.test
    weaker = test.assign(y=np.where(np.arange(len(test)) % 2, test["y"], test["y"].iloc[::-1]))
    for later in (weaker, test[test["late"] > 0]):
        fixed, fitted = (finding(each, replace(domain, test=later)) for each in (model, forest))
        assert (fixed.status, fitted.status) == ("not found", "found")
    assert any("drift" in note for note in fitted.notes)
    assert rt.attacks.infer_membership(forest, replace(domain, split="time"), references=4).leak


def test_points_for_many_levels_that_no_longer_hold_are_no_leak():
    rng = np.random.default_rng(5)
    points = pd.Series(rng.normal(size=200) * 1.5).add_prefix("branch ")
    rows = pd.DataFrame(
        {"branch": rng.choice(points.index, 4000), "age": rng.integers(0, 60, 4000)}
    )

    def card(asked):
        return expit(asked["branch"].map(points).to_numpy(float) - asked["age"].to_numpy() / 30)

    rows["y"] = 1 * (rng.random(4000) < np.r_[card(rows[:2000]), np.full(2000, 0.3)])
    domain = rt.domains.from_frames(rows[:2000], rows[2000:], target="y")
    found = rt.attacks.infer_membership(card, domain, references=4)
    assert found.rankings["calibrated"].auc.low > 0.55 and not found.leak


def test_rows_selected_by_the_models_own_score_are_no_leak(model, domain):
    doubtful = domain.test[np.abs(model(domain.test) - 0.45) < 0.25]
    found = rt.attacks.infer_membership(model, replace(domain, test=doubtful), references=4)
    assert found.true_positives(0.01, "loss threshold").low > 0.1
    assert not found.leak and not found.saturated


def test_a_saturated_control_is_no_pass(model, domain):
    # Only clear cases were kept for training, and only doubtful ones came later.
    doubt = np.abs(domain.train["y"] - model(domain.train))
    train, test = domain.train[doubt < 0.3], domain.test[np.abs(model(domain.test) - 0.5) < 0.2]
    found = finding(model, replace(domain, train=train, test=test))
    assert found.status == "not applicable" and "differ so much" in found.summary


def test_the_interval_of_the_excess_allows_for_repeated_rows():
    rng, blocks = np.random.default_rng(0), np.arange(2000) // 10
    member, covered = blocks % 2 == 0, []
    for seed in range(100):
        one, other = (Ranking.of(rng.normal(size=200)[blocks], member) for _ in range(2))
        covered.append([gain.low <= 0 <= gain.high for gain in one.excess(other, blocks, seed)])
    assert (np.mean(covered, axis=0) >= 0.9).all()


@pytest.mark.parametrize("leaks", [True, False])
def test_the_summary_states_one_attack_and_its_control(leaks, forest, model, domain):
    found = rt.attacks.infer_membership(forest if leaks else model, domain, references=4)
    line = found.table().set_index("attack").loc[found.best]
    assert re.findall(r"\d[\d,.]*\d%?", str(found)) == [
        f"{line['found at 1%'].value:.1%}",
        "1,500",
        f"{line['AUC'].value:.3f}",
        f"{line['control at 1%'].value:.1%}",
        "{:.3f}".format(line["control's AUC"].value),
    ]


def test_the_effect_is_the_estimate_less_the_control(forest, domain):
    found = finding(forest, domain)
    assert found.effect.value == pytest.approx(found.estimate.value - found.control.value)
    assert f"{found.estimate.value:.1%}" in found.summary and "1,000 audits" in found.severity_rule
    # A 95% interval of a difference is no wider than those of its two sides, end to end.
    widths = [each.high - each.low for each in (found.effect, found.estimate, found.control)]
    assert widths[0] < widths[1] + widths[2]


@pytest.mark.parametrize("sensitive", ["home", "ssn"])
def test_the_finding_shows_no_value_of_any_record(sensitive, forest, domain):
    train, test = (
        rows.assign(ssn=[f"{start}-{n}" for n in range(len(rows))]).set_index("ssn", drop=False)
        for rows, start in ((domain.train, "078-05"), (domain.test, "078-06"))
    )
    found = finding(forest, replace(domain, train=train, test=test, sensitive=sensitive))
    assert found.evidence[-1].columns == ("row", "non-members above")
    assert any(note.startswith(f"{sensitive} is guessed") for note in found.notes)
    assert not re.search(r"078-0|\b(own|rent|Genève)\b", repr(found))


def test_no_training_rows(model, domain):
    bare = replace(domain, train=domain.train[:0], sensitive="home")
    for attack in ("infer_membership", "train_references", "infer_attribute"):
        with pytest.raises(rt.NotApplicable, match="trained on were not given"):
            getattr(rt.attacks, attack)(model, bare)
