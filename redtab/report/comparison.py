"""A comparison's table, the answers and charts that follow from it, and its files."""

import os
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from redtab.core.estimates import Estimate
from redtab.core.exhibits import Chart, Series, Table
from redtab.core.files import check_writable, save_files
from redtab.core.records import VERSIONS
from redtab.report.text import framed

FILES = ("index.html", "comparison.csv", "comparison.parquet")
# A defense is worth its price if it clearly prevents something and costs at most this much AUC.
FAIR_PRICE = 0.01
_THEFT = "queries"
_ONE_SEED = (
    "One seed cannot tell a small benefit from the luck of retraining. Use 3 or more before you "
    "choose a defense."
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The tidy `table` of a comparison, and how many cells were `computed` and how many `reused`.

    Every answer is at each attack's highest dose.
    """

    table: pd.DataFrame
    notes: tuple[str, ...] = ()
    quick: bool = False
    computed: int = 0
    reused: int = 0

    def __repr__(self) -> str:
        victims = [*self.fragile_victims(), *self.copied_victims()]
        return "\n".join([*self.worst_attacks(), *victims, *self.best_defenses()])

    def _repr_html_(self) -> str:
        return framed(self.page())

    def worst_attacks(self) -> list[str]:
        """For each domain, the attack that gets most positives past an undefended victim."""
        domains = self._domains(extraction=False)
        return [_leader(f"On {d}, the worst attack is", own, "attack") for d, own in domains]

    def copied_victims(self) -> list[str]:
        """For each domain, the victim that is easiest to steal."""
        opening = "On {}, the victim that {:,.0f} queries copy best is"
        domains = self._domains(extraction=True)
        return [_leader(opening.format(d, own["dose"].max()), own, "victim") for d, own in domains]

    def fragile_victims(self) -> list[str]:
        """For each domain, the victim on which the attacks that all of them met gain most."""
        answers = []
        for domain, own in self._domains(extraction=False):
            victims = own["victim"].nunique()
            own = own[own.groupby("attack")["victim"].transform("size") == victims]
            if victims > 1 and len(own):
                answers.append(_leader(f"On {domain}, the most fragile victim is", own, "victim"))
        return answers

    def best_defenses(self) -> list[str]:
        """For each defense, where it is worth its price."""
        answers = []
        for defense, lines in self._defenses().groupby("defense", sort=False):
            worth = lines[lines["verdict"] == "worth it"].groupby("against", sort=False)["domain"]
            if places := [f"{attack} on {', '.join(domains)}" for attack, domains in worth]:
                answers.append(f"{defense} is worth its price against {'; '.join(places)}.")
            elif (lines["verdict"] == "too dear").any():
                answers.append(f"{defense} helps only where it costs over {FAIR_PRICE} of AUC.")
            else:
                answers.append(f"{defense} has no clear benefit anywhere.")
        if answers and self.table["seeds"].max() == 1:
            answers.insert(0, _ONE_SEED)
        return answers

    def defense_table(self) -> Table:
        """What each defense prevents and costs, as means over the victims."""
        return Table.of("Each defense at the highest dose", self._defenses())

    def heat_map(self) -> Chart:
        """Effects without a defense. One that is not clearly above 0 is shown as 0."""
        lines = self._strongest(defended=False)
        shown = lines["effect"].mask(lines["status"] == "not found", 0.0)
        series = [
            Series.of(f"{domain}, {victim}", own["attack"], shown[own.index])
            for (domain, victim), own in lines.groupby(["label", "victim"], sort=False)
        ]
        title = "Effect at the highest dose"
        measure = "gain over the control; 0 if not clearly above it"
        return Chart("heat", title, "", measure, series, y_range=(0, 1))

    def curves(self, attack: str) -> list[Chart]:
        """An attack's effect by dose without a defense: a panel a domain, and a line a victim."""
        lines, charts = self._labelled().dropna(subset="effect"), []
        lines = lines[(lines["attack"] == attack) & (lines["defense"] == "none")]
        # A poor copy can be many times worse than a guess, which would flatten every other line.
        lowest = max(-0.5, min(0.0, lines["effect"].min()))
        ends = ["effect", "effect_low", "effect_high"]
        limits = (lowest, min(1.0, max(0.1, lines["effect_high"].max())))
        for domain, own in lines.groupby("label", sort=False):
            series = [
                Series.of(str(victim), line["dose"], starmap(Estimate, line[ends].to_numpy()))
                for victim, line in own.groupby("victim", sort=False)
            ]
            title, unit = f"{attack} on {domain}", own["unit"].iloc[0]
            charts.append(Chart("line", title, unit, "effect", series, log_x=True, y_range=limits))
        return charts

    def page(self) -> str:
        """One offline HTML page."""
        from redtab.report.pages import fill

        table = self.table
        failed = table[table["effect"].isna()]
        reasons = ["domain", "victim", "attack", "defense", "dose", "status", "message"]
        return fill(
            "comparison.html",
            comparison=self,
            simulated=list(table["domain"][table["simulated"]].unique()),
            errors=int((table["status"] == "error").sum()),
            curves=[c for attack in table["attack"].unique() if (c := self.curves(attack))],
            failed=Table.of("What did not run", failed[reasons]),
            fair_price=FAIR_PRICE,
        )

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the page and the table as CSV and Parquet. Returns the page's path."""
        check_writable(folder := Path(folder), list(FILES))
        contents = (self.page().encode(), self._csv(), self._versioned().to_parquet(index=False))
        folder.mkdir(parents=True, exist_ok=True)
        # If two runs share the folder, the three files still come from one of them.
        with FileLock(folder / ".lock"):
            save_files(folder, dict(zip(FILES, contents, strict=True)))
        return folder / FILES[0]

    def is_saved(self, folder: str | os.PathLike[str]) -> bool:
        """Whether `folder` has all of this table's files."""
        paths = [Path(folder, name) for name in FILES]
        return all(map(Path.exists, paths)) and paths[1].read_bytes() == self._csv()

    def _versioned(self) -> pd.DataFrame:
        return self.table.assign(format_version=VERSIONS["comparison"])

    def _csv(self) -> bytes:
        table = self._versioned()
        for name in ("domain", "victim", "attack", "unit", "message"):
            # A spreadsheet would run these as formulas.
            table[name] = table[name].str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
        return table.to_csv(index=False, lineterminator="\n").encode()

    def _labelled(self) -> pd.DataFrame:
        names = self.table["domain"]
        return self.table.assign(label=names.mask(self.table["simulated"], names + " (simulated)"))

    def _strongest(self, defended: bool) -> pd.DataFrame:
        """The lines at each attack's highest dose, with a defense or without."""
        lines = self._labelled()
        highest = lines.groupby(["domain", "victim", "attack"])["dose"].transform("max")
        return lines[(lines["dose"] == highest) & ((lines["defense"] != "none") == defended)]

    def _domains(self, extraction: bool) -> Any:
        """Each domain's undefended lines at the highest dose, of extraction or of the rest."""
        lines = self._strongest(defended=False).dropna(subset="effect")
        return lines[(lines["unit"] == _THEFT) == extraction].groupby("label", sort=False)

    def _defenses(self) -> pd.DataFrame:
        lines, rows = self._strongest(defended=True).dropna(subset=["prevented", "price"]), []
        for names, own in lines.groupby(["defense", "attack", "label"], sort=False):
            left, prevented, price = (_mean(own, n) for n in ("effect", "prevented", "price"))
            verdict = "worth it" if price.value <= FAIR_PRICE else "too dear"
            verdict = verdict if prevented.above_zero else "no clear benefit"
            rows.append((*names, prevented, left, price, verdict))
        columns = ["defense", "against", "domain", "prevented", "effect left", "AUC lost"]
        rows.sort(key=lambda row: row[:2])
        return pd.DataFrame(rows, columns=[*columns, "verdict"])


def _mean(lines: pd.DataFrame, name: str) -> Estimate:
    """Averaging the ends keeps the interval valid however the lines depend on one another."""
    return Estimate(*lines[[name, f"{name}_low", f"{name}_high"]].mean())


def _leader(opening: str, lines: pd.DataFrame, by: str) -> str:
    effects = {str(name): _mean(own, "effect") for name, own in lines.groupby(by, sort=False)}
    (name, top), *rest = sorted(effects.items(), key=lambda pair: -pair[1].value)
    if not top.above_zero:
        return f"{opening} not clear: the largest effect, {top}, is within the noise."
    close = [other for other, effect in rest if effect.high >= top.low]
    doubt = f" It cannot be told apart from {' or '.join(close)}." if close else ""
    return f"{opening} {name}, with an effect of {top}.{doubt}"
