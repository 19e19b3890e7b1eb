"""Build the handbook: a PDF in build/handbook/, and the pages of docs/handbook/."""

from pathlib import Path

from rich.progress import track

from derivations.handbook import SCRIPTS, built, write_markdown, write_pdf

ROOT = Path(__file__).parents[1]

pages = {script: built(script) for script in track(SCRIPTS, "Deriving")}
write_markdown(pages, ROOT / "docs" / "handbook")
print(write_pdf(pages, ROOT / "build" / "handbook"))
