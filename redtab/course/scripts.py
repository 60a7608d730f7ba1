"""The gallery's percent-format scripts: run cell by cell into pages, or copied for students."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jupytext
from markdown_it import MarkdownIt

from redtab.core.arguments import checked
from redtab.core.errors import require_known
from redtab.core.files import save_files
from redtab.course.catalog import SCENARIOS
from redtab.course.page import Block, Page, in_gallery

_TITLE = re.compile(r"^# (.+)\n*")
_HEADING = re.compile(r"^## (.+)", re.MULTILINE)
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_INSTALL = (
    "*On Colab, or wherever `import redtab` fails, first run `%pip install PATH` in a new cell, "
    "where PATH is the clone, wheel or git address of redtab that your course uses. "
    "`!redtab fetch` then downloads the real data.*"
)


def read_script(script: Path, quick: bool, seed: int = 0, domain: str | None = None) -> Any:
    """A script as a notebook, with the parameters of a scenario or of an exercise's `Page` set."""
    text = script.read_text(encoding="utf-8")
    text = text.replace("quick=False, seed=0)", f"quick={quick}, seed={seed})")
    for name, value in {"QUICK": quick, "SEED": seed, "DOMAIN": domain}.items():
        if value is not None:
            text = re.sub(rf"(?m)^{name} = \S+", f"{name} = {value!r}", text)
    notebook = jupytext.reads(text, fmt="py:percent")
    if script.parent.name == "exercises":
        notebook.cells[0].source += "\n\nWrite down your prediction before you run each cell."
    return notebook


def run_script(
    script: Path, announce: Callable[[str], None] | None, **parameters: Any
) -> dict[str, bytes]:
    """Run one of the gallery's own scripts, and return the files of its page.

    `announce` is told each heading as it is reached.
    """
    namespace: dict[str, Any] = {"__name__": "__main__"}
    title, blocks, shown = script.stem, [], 0
    token = in_gallery.set(True)
    try:
        for cell in read_script(script, **parameters).cells:
            if cell.cell_type == "markdown":
                if opening := _TITLE.match(cell.source):
                    title = opening[1]
                if announce and (heading := _HEADING.search(cell.source)):
                    announce(heading[1])
                blocks.append(Block("story", MarkdownIt().render(_TITLE.sub("", cell.source))))
                continue
            exec(compile(cell.source, f"<{script.name}>", "exec"), namespace)  # noqa: S102
            if blocks and blocks[-1].kind == "code":
                blocks.append(Block("code", f"{blocks.pop().content}\n\n{cell.source}"))
            else:
                blocks.append(Block("code", cell.source))
            if "page" in namespace:
                blocks += namespace["page"].blocks[shown:]
                shown = len(namespace["page"].blocks)
    finally:
        in_gallery.reset(token)
    page: Page = namespace["page"]
    return page.files(title, blocks)


@checked
def copy_gallery(
    folder: Path | str, names: Sequence[str] = (), *, quick: bool = False, answers: bool = False
) -> list[Path]:
    """Write each scenario and its exercises as a script and a notebook, and list the files.

    The exercises keep their worked answers only with `answers`. An edited copy is never replaced.
    """
    require_known("scenario", names, [scenario.name for scenario in SCENARIOS])
    files = {}
    for scenario in SCENARIOS:
        if names and scenario.name not in names:
            continue
        stem = scenario.script.stem
        for name, script in ((stem, scenario.script), (f"{stem}_exercises", scenario.exercises)):
            notebook = read_script(script, quick)
            if not answers:
                cells = notebook.cells
                notebook.cells = [c for c in cells if "answer" not in c.metadata.get("tags", ())]
            files[f"{name}.py"] = jupytext.writes(notebook, "py:percent").encode()
            notebook.cells[0].source += f"\n\n{_INSTALL}"
            notebook.metadata = {"kernelspec": _KERNEL}
            files[f"{name}.ipynb"] = jupytext.writes(notebook, "ipynb").encode()
    save_files(Path(folder), files)
    return [Path(folder) / name for name in files]
