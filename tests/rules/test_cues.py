"""Cues are tried only where certain words stand, and must be found wherever a search would find them."""

import json

import pytest
from project import ROOT

from evalspec.rules.cues import STATES, SUGGESTS, SUGGESTS_WITHOUT_VERB, Cues

REPLIES = [json.loads(line)["prediction"] for line in (ROOT / "tests/cases/replies.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize("pattern", [STATES, SUGGESTS, SUGGESTS_WITHOUT_VERB], ids=["states", "suggests", "no-verb"])
def test_no_cue_is_passed_over(pattern):
    texts = [f"İşte.\n{form}" for reply in REPLIES for form in (reply, reply.upper())]
    missed = [text for text in texts if list(Cues(text).ends(pattern)) != [cue.end() for cue in pattern.finditer(text)]]
    assert missed == []
