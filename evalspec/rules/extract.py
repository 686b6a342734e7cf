"""Extractors pick the answer out of a reply: the last one if there are several, and "" if there is none."""

import re
from collections import deque
from collections.abc import Callable

from evalspec.rules.choice import choice
from evalspec.rules.numbers import number_spans, plain_math
from evalspec.rules.text import normalize

_FINAL_ANSWER = re.compile(r"final[ \t_\xa0]{1,3}answer[*_ \t]*+[:：](?:[*_]++(?!\S))?", re.I)
_LINE = re.compile(r"\S[^\r\n]*")
_ONLY_MARKUP = re.compile(r"```\w*|\$\$|\\\[|\*\*+")
_BOLD = re.compile(r"(?<![\w*])\*\*([^*]++)\*\*")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}")
_BOXED = re.compile(r"\\boxed\s*\{")
_BRACE = re.compile(rf"{_BOXED.pattern}|\\.|[{{}}]")


def answer_tag(text: str) -> str:
    """What the last complete <answer> element holds."""
    start = text.rfind("<answer>", 0, max(text.rfind("</answer>"), 0))
    return "" if start < 0 else text[start + len("<answer>") : text.find("</answer>", start)].strip()


def final_answer(text: str) -> str:
    """The rest of the line after FINAL ANSWER:, or else the next line, without Markdown or a box around it."""
    marker = _last(_FINAL_ANSWER, text)
    if not marker:
        return ""
    lines = (line[0].rstrip() for line in _LINE.finditer(text, marker.end()))
    answer = next((line for line in lines if not _ONLY_MARKUP.fullmatch(line)), "")
    if content := boxed(answer):
        return words[1].strip() if (words := _LATEX_TEXT.fullmatch(content)) else content
    return _without_emphasis(answer, opener=text[marker.start() - 1 : marker.start()])


def _without_emphasis(text: str, opener: str) -> str:
    """`opener` is the character before the marker, where emphasis around the whole line begins."""
    if len(_BOLD.findall(text)) > 1:
        return _BOLD.sub(r"\1", text)
    body = text.removesuffix(".").removesuffix("。")
    # A lone star may belong to the answer, as in A*, and so may the underscores of a name.
    if body.endswith("**") or (body.endswith(("*", "`")) and body[-1] in (opener, body[0])):
        return body.strip("*` ") or text
    if body.endswith("_") and (opener == "_" or body.lstrip("_")[:1].isdigit()):
        return body.strip("_ ") or text
    return text.replace("**", "", 2).strip() if text.startswith("**") else text


def last_number(text: str) -> str:
    """The last whole number, with its sign."""
    last = ""
    # No number spans lines, and it is nearly always on the last, so a long reply need not be read.
    for written in reversed(text.split("\n")):
        line = plain_math(normalize(written))
        for start, end in number_spans(line):
            if not line.endswith(("^", "^{", "_{"), 0, start):  # The 2 of m^2 is part of a unit.
                last = line[start:end]
        if last:
            break
    return last


def boxed(text: str) -> str:
    r"""What the last complete \boxed{...} holds."""
    first = _BOXED.search(text)
    if not first:
        return ""
    last = (0, 0)
    open_braces: list[int] = []  # Where a box's content starts, or 0 for any other brace.
    for token in _BRACE.finditer(text, first.start()):
        if token[0] == "{":
            open_braces.append(0)
        elif token[0].startswith("\\boxed"):
            open_braces.append(token.end())
        elif token[0] == "}" and open_braces and (start := open_braces.pop()) > last[0]:
            last = (start, token.start())
    return text[last[0] : last[1]].strip()


def _last(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    found = deque(pattern.finditer(text), maxlen=1)
    return found[0] if found else None


def _by_pattern(source: str) -> Callable[[str], str]:
    try:
        pattern = re.compile(source)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{source!r} is not a regular expression ({error})") from None
    group = min(pattern.groups, 1)

    def extract(text: str) -> str:
        last = ""
        for found in pattern.finditer(text):
            if found[0] or found[group]:  # A pattern such as \d* also matches the nothing at the end.
                last = found[group] or ""
        return last

    return extract


_EXTRACTORS: dict[str, Callable[[str], str]] = {
    "answer_tag": answer_tag,
    "final_answer": final_answer,
    "last_number": last_number,
    "choice": choice,
    "boxed": boxed,
}


def extractor(setting: str | dict[str, str]) -> Callable[[str], str]:
    """The function for a spec's grading.extract. Raises ValueError for a bad name or pattern."""
    if not isinstance(setting, str):
        return _by_pattern(setting["regex"])
    if setting not in _EXTRACTORS:
        raise ValueError(f"{setting!r} is not one of the extractors {', '.join(_EXTRACTORS)}")
    return _EXTRACTORS[setting]
