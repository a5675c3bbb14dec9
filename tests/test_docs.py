"""The manual's examples run, its links resolve, and its reference matches the code."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import fastlinear
from fastlinear.cli import fastlinear as command
from fastlinear.problem.losses import LOSSES

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md")), *sorted(ROOT.glob("[!.]*/README.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SETS_UP = re.compile(r"venv|pip install|pytest|\.ci/run")  # in the README: what has led to this very test
WARNINGS = "-Werror::DeprecationWarning", "-Werror::FutureWarning"


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def program_of(page):
    """A page's blocks as one Python program, each on the line that it has in the page."""
    text, program = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "sh" and not (page.name == "README.md" and SETS_UP.search(code)):
            code = f"__import__('subprocess').run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)\n"
        elif language != "python":
            continue
        program += "\n" * (text.count("\n", 0, block.start(2)) - program.count("\n")) + code
    return program


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if program_of(page)], ids=name_of)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = tmp_path / f"{page.name}.py"
    script.write_text(program_of(page), encoding="utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = subprocess.run(
        [sys.executable, *WARNINGS, script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stderr
    assert "NotCertifiedWarning" not in run.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize("name", fastlinear.__all__)
def test_the_reference_gives_each_parameter_with_its_default(name):
    reference = (DOCS / "api.md").read_text(encoding="utf-8")
    assert re.search(rf"\b{name}\b", reference)
    if name != "Model":  # users do not construct one
        for parameter in inspect.signature(getattr(fastlinear, name)).parameters.values():
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            written = parameter.name + default.replace("'", '"').replace("0.0001", "1e-4")
            assert re.search(rf"\b{re.escape(written)}(?![\w.])", reference), written


def test_every_loss_is_listed_for_users():
    # The help cannot read LOSSES, since that would load numba.
    estimators = [getattr(fastlinear, name) for name in fastlinear.__all__]
    listings = [
        CliRunner().invoke(command, ["train", "--help"]).output,
        (DOCS / "estimators.md").read_text(encoding="utf-8"),
        " ".join(each.__doc__ for each in estimators if each.__name__.startswith("FastLinear")),
        " ".join(each.__doc__ for each in estimators if each.__name__.startswith("Online")),
    ]
    for listing in listings:
        assert set(LOSSES) <= set(re.findall(r"\w+", listing))
