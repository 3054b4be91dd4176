import ast
from pathlib import Path

import pytest

import hetlab

PACKAGE = Path(hetlab.__file__).parent
ORDER = ["ops", "graph", "tasks", "data", "layers", "models", "training", "analysis", "config"]
ORDER += ["train", "studies", "api", "testing", "cli"]
EVERYWHERE = {"errors", "files", "settings", "host", "targets", "migration"}


def imported_by(part):
    for path in [*(PACKAGE / part).rglob("*.py"), *PACKAGE.glob(f"{part}.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", ORDER)
def test_imports_point_one_way(part):
    allowed = {*ORDER[: ORDER.index(part) + 1], *EVERYWHERE, "__version__"}
    if part in ("layers", "models"):
        allowed.remove("data")
    own = {name.split(".")[1] for name in imported_by(part) if name.startswith("hetlab.")}
    assert own <= allowed


@pytest.mark.parametrize("part", ORDER[: ORDER.index("config")])
def test_hydra_stays_at_the_edge(part):
    assert not {name.split(".")[0] for name in imported_by(part)} & {"hydra", "omegaconf"}
