import re
from pathlib import Path

import pytest
import yaml

from popengine.config.run import Config
from popengine.config.sections import validated

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_readmes_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(*blocks(ROOT / "README.md", "python"), names)
    assert names["gsmf"]["count"].sum() > 100_000
    assert (names["wp"]["wp"].value > 0).all()


def test_the_manuals_configs_are_valid():
    config, tables, observations = (
        yaml.safe_load(*blocks(ROOT / "docs" / f"{page}.md", "yaml")) for page in ("config", "training", "statistics")
    )
    config["models"]["tng"]["train"] |= tables
    checked = validated(Config, config | observations)
    assert (len(checked.models["tng"].train.tables), len(checked.observations)) == (2, 3)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\(([\w/.]+)#?([\w-]*)\)", page.read_text()):
        text = (page.parent / target).read_text(errors="replace").lower()
        assert not heading or heading in [title.replace(" ", "-") for title in re.findall(r"^#+ (.+)$", text, re.M)]
