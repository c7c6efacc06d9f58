"""The code blocks of the documentation, so that tests run what readers read."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language, heading=None):
    text = (ROOT / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
