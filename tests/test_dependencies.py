import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent


def package(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = {package(line) for line in project["dependencies"]}
    extras = project["optional-dependencies"]
    optional = {
        package(name)
        for extra in extras.keys() - {"test", "lint", "peers"}
        for line in extras[extra]
        for name in line.split("[")  # dask[distributed] installs both.
    }
    owners, undeclared = packages_distributions(), set()
    for path in (ROOT / "redtab").rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        # An extra may be imported only where it is needed, never at the top of a module.
        for nodes, allowed in ((tree.body, required), (ast.walk(tree), required | optional)):
            for module in set(imported(nodes)) - sys.stdlib_module_names - {"redtab"}:
                if not allowed & set(map(package, owners.get(module, [module]))):
                    undeclared.add((path.name, module))
    assert not undeclared
