"""Which scenarios there are. It loads no heavy library, so that listing them is instant."""

import re
from dataclasses import dataclass
from pathlib import Path

GALLERY = Path(__file__).parent.parent / "gallery"
_OPENING = re.compile(r"^# # (.+)\n#\n((?:# .+\n)+)", re.MULTILINE)


@dataclass(frozen=True)
class Scenario:
    """A gallery script and the domains that it runs on. The first is its own."""

    name: str
    domains: tuple[str, ...]

    @property
    def script(self) -> Path:
        return GALLERY / f"{self.name.replace('-', '_')}.py"

    @property
    def exercises(self) -> Path:
        return GALLERY / "exercises" / self.script.name

    def opening(self) -> tuple[str, str]:
        """The script's title and its first paragraph."""
        title, paragraph = _OPENING.findall(self.script.read_text(encoding="utf-8"))[0]
        return title, " ".join(line[2:] for line in paragraph.splitlines())


SCENARIOS = (
    Scenario("flows-label-flip", ("flows", "nsl-kdd")),
    Scenario("flows-backdoor", ("flows", "nsl-kdd")),
    Scenario("flows-filters", ("flows", "nsl-kdd")),
    Scenario("credit-watermark", ("credit",)),
    Scenario("credit-adversarial", ("credit",)),
    Scenario("credit-extraction", ("credit",)),
    Scenario("cheapest-evasion", ("credit", "flows", "nsl-kdd")),
    Scenario("hardening", ("credit", "flows", "nsl-kdd")),
    Scenario("trigger-scan", ("flows", "nsl-kdd")),
    Scenario("poison-arms-race", ("credit",)),
    Scenario("model-theft", ("credit", "flows", "nsl-kdd")),
    Scenario("membership", ("credit", "flows", "nsl-kdd")),
    Scenario("serving-guards", ("credit", "flows", "nsl-kdd")),
    Scenario("cross-domain", ("flows", "nsl-kdd")),
)
# Each page's folder, with its scenario and its domain.
PAGES = {
    f"{scenario.name}-{domain}" if place else scenario.name: (scenario, domain)
    for scenario in SCENARIOS
    for place, domain in enumerate(scenario.domains)
}
