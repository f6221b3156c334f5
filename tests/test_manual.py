import re

import pytest
from markdown_it.renderer import RendererHTML
from myst_parser.config.main import MdParserConfig
from myst_parser.parsers.mdit import create_md_parser

from helpers import ROOT

CELL_SEPARATOR = re.compile(r"(?<!\\)\|")


def find_broken_table_lines(text):
    """Return the numbers of the table rows that are shown as text, or whose cell count is not the header's."""
    lines, broken = text.splitlines(), []
    for token in create_md_parser(MdParserConfig(), RendererHTML).parse(text):
        if token.type not in ("table_open", "paragraph_open"):
            continue
        separator_counts = {index + 1: len(CELL_SEPARATOR.findall(lines[index])) for index in range(*token.map)}
        for number, count in separator_counts.items():
            if token.type == "table_open":
                is_broken = count != separator_counts[token.map[0] + 1]
            else:
                is_broken = lines[number - 1].lstrip().startswith("|")
            if is_broken:
                broken.append(number)
    return broken


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("| a | b |\n|---|---|\n| `1 \\| 2` | 3 |", []),
        ("```\n| a | b |\n```", []),
        ("| a | b |\n|---|\n| 1 | 2 |", [1, 2, 3]),
        ("| a | b |\n|---|---|\n| `1 | 2` | 3 |", [3]),
        ("| a | b |\n|---|---|\n\n| 1 | 2 |", [4]),
        ("| a | b |\n|---|---|\n| 1 | 2 |\nA paragraph.", [4]),
    ],
)
def test_broken_tables_are_detected(text, expected):
    assert find_broken_table_lines(text) == expected


@pytest.mark.parametrize("path", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda path: path.name)
def test_every_table_renders(path):
    assert find_broken_table_lines(path.read_text(encoding="utf-8")) == []
