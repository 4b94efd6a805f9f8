"""The docs' examples run, and their references are complete.

A page's `sh` and `python` blocks run in order in one folder. A block marked `file=NAME` is saved
instead, and `console` blocks are not run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rondel.scripts.flags import default_text, setting_groups
from tests.support import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|yaml)(?: file=(\S+))?\n(.*?)^```", re.DOTALL | re.MULTILINE)


def settings_page():
    lines = [
        "# Settings",
        "",
        "Each is a YAML key, a keyword of `rondel.train`, and with hyphens a flag. `--no-NAME`",
        "turns a switch off, and `none` unsets a value. These are the defaults for an env with",
        "vector observations and discrete actions. Some differ for images or `Box` actions, and",
        "files in `algos/tuned/` change some for the game, Atari and MountainCar.",
        "A run's `config.yaml` shows what it used.",
    ]
    for title, settings in setting_groups().items():
        lines += ["", f"## Of {title}", "", "| setting | default | meaning |", "|---|---|---|"]
        for variants in settings:
            field = next(iter(variants.values()))
            lines.append(f"| `{field.name}` | {default_text(variants)} | {field.metadata['doc']} |")
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page):
    environ = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, name, text in BLOCK.findall(page.read_text()):
        if name:
            Path(name).write_text(text)
            continue
        command = ["sh", "-ec", text] if language == "sh" else [sys.executable, "-c", text]
        done = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, text + done.stdout + done.stderr


def test_the_settings_page_is_current():
    assert (DOCS / "settings.md").read_text() == settings_page()


def test_every_tag_is_explained():
    source = "".join(
        p.read_text() for top in ("algos", "cluster") for p in (ROOT / top).rglob("*.py")
    )
    tags = set(re.findall(r'"((?:rollout|eval|time|train|cluster)/\w+)"', source))
    page = (DOCS / "tensorboard.md").read_text()
    assert tags and not [tag for tag in tags if f"`{tag}`" not in page]


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


if __name__ == "__main__":
    (DOCS / "settings.md").write_text(settings_page())
