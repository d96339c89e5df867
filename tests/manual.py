"""The code blocks of the README and the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def read_code_blocks(page, language):
    """Return the blocks of `page` whose language matches the regular expression `language`."""
    pattern = rf"^```(?:{language})\n(.*?)^```"
    return re.findall(pattern, (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
