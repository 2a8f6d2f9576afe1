"""The snippets of "Use it in your trainer", run as they are written."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/trainers.md"


def test_every_snippet_runs(server):
    snippets = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", PAGE.read_text().replace("http://127.0.0.1:7860", server()))
    assert {language for language, _ in snippets} == {"python"}
    names = {}
    for _, code in snippets:
        exec(code, names)
    assert [(len(messages), advantage) for messages, advantage in names["advantages"]] == [(3, 0), (3, 0)]
    assert names["repaired"] > 0.5 > names["left_alone"]
    assert names["total"] == pytest.approx(names["repaired"], abs=0.05)
