from pathlib import Path

from symbayes.families import FAMILIES
from symbayes.families.catalogue import page


def test_the_page_is_current():
    assert (Path(__file__).parents[2] / "docs" / "families.md").read_text(encoding="utf-8") == page()


def test_the_page_lists_every_family():
    assert {line[4:] for line in page().splitlines() if line.startswith("### ")} == set(FAMILIES)
