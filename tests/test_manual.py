import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from localmethods.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(r"localmethods (\w+ [\w.]* ?examples/.*)")


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_python_examples_run_and_their_assertions_hold(page):
    exec("".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), {})


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if COMMAND.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_commands_succeed(page, capsys):
    for line in COMMAND.findall(page.read_text("utf-8")):
        with pytest.raises(SystemExit, match=r"^0$"):
            run(shlex.split(line))
        assert capsys.readouterr().out


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("examples/gallery/*.py")), ids=lambda path: path.stem
)
def test_the_gallery_draws_its_pictures(script):
    runpy.run_path(str(script))
    assert Path(f"{script.stem}.png").stat().st_size > 10_000
    assert f"images/{script.stem}.png" in (ROOT / "docs/gallery.md").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_reference_follows_the_docstrings():
    written = runpy.run_path(str(ROOT / "docs/reference.py"))["reference"]()
    assert written == (ROOT / "docs/reference.md").read_text("utf-8"), "run docs/reference.py"
