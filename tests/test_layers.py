"""Imports run only downward, in the order that the architecture page lists."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "localmethods"


def test_imports_run_downward():
    table = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
    names = [re.findall(r"`(\w+)(?:/|\.py)`", row) for row in table]
    depth = {name: at for at, row in enumerate(names) for name in row}
    upward = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("localmethods."):
                other = node.module.split(".")[1]
                if not own.startswith("__") and other != own and depth[other] <= depth[own]:
                    upward.append(f"{path.relative_to(PACKAGE)} imports {node.module}")
    assert not upward
