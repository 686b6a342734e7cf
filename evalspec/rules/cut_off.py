"""What counts of a reply that was cut off: what it has stated, and not what it was still weighing."""

import re
from collections.abc import Callable, Sequence

from evalspec.rules.choice import choice
from evalspec.rules.final_answer import final_answer
from evalspec.rules.result import stated_number, statements
from evalspec.settings.grading import Grading

_CLAUSE_END = re.compile(
    r"(?<=[.!?]\s)|(?<=[\n。？！])|(?<!,)(?=,? (?:but|because|since|(?:al)?though|which|so|let me) )"
)
_WEIGHS = re.compile(
    r"\b(?:perhaps|maybe|possibly|might|(?:could|may)(?: it| also)? be|suppose|whether|not sure|either)\b"
    r"|\b(?:candidates|possibilities) (?:are|include)\b|[?？]\s*\Z|也许|可能",
    re.I,
)
_LOOSE_END = re.compile(r"\bor\b(?: \S*){0,2}\Z|(?:[\d)] ?[-+/×÷^=]|\d \*|\\(?:times|cdot|pm)) ?\Z")
# Its full stop ends no sentence: J. K., U.S., John F., Dr.
_ABBREVIATION = r"\b(?:(?:[A-Z]\. ?){2,}|(?!Option|Answer|Choice)[A-Z][a-z]+ [A-Z]\. |(?:Mrs?|Ms|Dr|St|Mt)\. )"
# A greeting such as "Sure!", or a line that ends in a colon, only leads up to it.
_FIRST_SENTENCE = re.compile(rf"(?:[!:]\**\s+|{_ABBREVIATION}|.)*?(?:\.(?=\s+[^a-z\d])|[。।\n]|\Z)")
_LONGEST_SENTENCE = 2000
_WORKING = re.compile(
    r"\A\W*(?:first\b|step\b|1[.)] |okay\b|hmm)|\b(?:then|so far|let(?:'s| me| us)|(?:we|I) (?:need|must|know|start))\b"
    r"|[\d)] ?=|首先|然后",
    re.I,
)
# One number, letter or word, such as a reply names many of on its way.
_MENTION = re.compile(r"\W{0,4}\w(?:[\w.,/]){0,40}\W{0,4}")
_REGEX_SYNTAX = re.compile(r"\\.|\[[^\]]*\]|\{[\d,]*\}|\(\?(?:P<\w+>|[a-zA-Z]+[:)])")
_GROUPS = re.compile(r"\((?!\?).*\)", re.DOTALL)
_LABEL = re.compile(r"[^\W\d]|[#<^]")


def settled(reply: str) -> str:
    """The reply without its guesses and questions, nor a last clause that was about to go on, as in "12 or"."""
    clauses = _CLAUSE_END.split(reply)
    if _LOOSE_END.search(clauses[-1][-100:]):
        clauses.pop()
    return "".join("\n" if _WEIGHS.search(clause) and "\\boxed" not in clause else clause for clause in clauses)


def stated_text(reply: str) -> str:
    """What it gives as its answer, and its first sentence unless that is a step of the working."""
    reply = settled(reply).strip()
    first = _FIRST_SENTENCE.match(reply, 0, _LONGEST_SENTENCE)
    assert first
    stated = next((statement.text for statement in statements(reply, is_cut_off=True)), "") or final_answer(reply)
    kept = [text.strip() for text in (first[0], stated) if not _WORKING.search(text)]
    return "\n".join(text for text in dict.fromkeys(kept) if text)


def picked_from(reply: str, pick: Callable[[str], str], grading: Grading) -> str:
    """What the spec's extractor, `pick`, may take from the reply."""
    match grading.extract:
        case "number" | "last_number":
            return stated_number(settled(reply), is_cut_off=True)
        case "final_answer":
            return pick(settled(reply))
        case "choice":
            return choice(reply, is_cut_off=True)
    patterns = [step.regex for step in (grading.extract, *grading.filters) if step and not isinstance(step, str)]
    # A box or an element counts only if it is complete, and so needs no care.
    return _stated_match(pick, patterns, reply) if patterns else pick(reply)


def _stated_match(pick: Callable[[str], str], patterns: Sequence[str], reply: str) -> str:
    r"""What a user's patterns may take. One with no label, such as \d+, would take any mention."""
    picked = pick(reply)
    if not _MENTION.fullmatch(picked.strip()):
        return picked
    reply = settled(reply)
    if any(map(_has_label, patterns)):
        return pick(reply)
    opening = reply.strip().partition("\n")[0]
    alone = opening if _MENTION.fullmatch(opening) else ""
    return pick(next((statement.text for statement in statements(reply, is_cut_off=True)), alone))


def _has_label(pattern: str) -> bool:
    """Whether it asks for more than the answer itself: some words beside its group, or the start of the reply."""
    bare = _REGEX_SYNTAX.sub(lambda found: "(" * found[0].startswith("(?P"), pattern.replace(r"\A", "^"))
    around, groups = _GROUPS.subn("", bare)
    return bool(_LABEL.search(around)) if groups else "(?<=" in bare or "^" in bare or ":" in bare.replace("?:", "")
