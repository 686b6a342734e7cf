"""What a reply gives after the words "final answer", or failing those after "the answer is"."""

import re

from evalspec.rules.boxes import boxed
from evalspec.rules.numbers import parse_number
from evalspec.rules.phrases import SECOND_THOUGHTS

# A label with a colon, a `heading`, or a `sentence` such as "the final answer is".
_FINAL_ANSWER = re.compile(
    r"""final(?<!/final)[-\ \t_\xa0\u202f]{1,3}answer[*_\ \t\xa0\u202f]*+
    (?: \([^()\n]{1,40}\)[*_]*+(?=:) | to\ th\w+\ \w+\ (?=is) | ,\ \w+,\ (?=is) )?
    (?: [:：]
      | (?P<heading>[^\w\n.,;!?:：=→–—-]*+(?=\n) | 】:? | \]: | (?:\]\ |(?<=\*\*\ ))(?!(?-i:[a-z])))
      | (?P<sentence>(?:is|(?:would|should)\ be)\b(?:,?\ (?:therefore|thus),?)?[*_]*+[:：]? | [-–—=→](?=\s))
    ) (?:[*_]++(?!\S))?""",
    re.I | re.VERBOSE,
)
_PLAIN_ANSWER = re.compile(
    r"""(?: (?<!if\ )(?<!whether\ )\b(?:the|my|our)\ (?:correct\ |right\ )?answer\ (?:to\ th\w+\ \w+\ )?
            (?P<sentence>is\b(?!\ not\b|n)(?:,?\ (?:therefore|thus),?)?[*_]*+[:：]?)
          | ^[*_\#\ ]{0,8}answer[*_]*+[:：] (?P<heading>(?!))?
    ) (?:[*_]++(?!\S))?""",
    re.I | re.M | re.VERBOSE,
)
# Not after an initial, nor after the St. of St. Louis.
_NEXT_SENTENCE = re.compile(r"(?:(?<=[a-z]{3})|(?<=[\d)*$\"])|(?<=\bYes)|(?<=\b[Nn]o))\. [A-Z].*")
# The same label as an element, or as a key of JSON.
_FINAL_FIELD = re.compile(r'<(final[_ ]answer)>([^<]*+)</\1>|"final_answer": ?(?:"([^"\n]*+)"|([-\d.]++))')
_HTML_AROUND_LABEL = re.compile(r"<(b|strong|h\d)>(final answer:?)</\1>", re.I)
_OPENS_HEADING = re.compile(r"(?:\A|\n)(?:[\W\d_]|step|the|my|our|conclusion|summary|and)*\Z", re.I)
_INTRODUCTION = re.compile(r"\A(?:[->] (?!\d)|The answer is:? )")
_PRAISE = re.compile(r"(?:still|indeed|correct|right|well|the same|unchanged|confirmed)\b")
_SIGN_OFF = re.compile(r"\.? I hope it is correct\.?\Z|\.\Z")
_INLINE_MATH = re.compile(r"\$++([^$]++)\$++\.?|\\[(\[](.+)\\[)\]]\.?")
_LINE = re.compile(r"\S[^\r\n]*")
_POINTERS = "✅✔️🎯👉➡🏁"
_ONLY_MARKUP = re.compile(rf"```\w*|\$\$|\\\[|\*\*+|---+|===+|[{_POINTERS} ]+")
_BOLD = re.compile(r"(?<![\w*])\*\*([^*]++)\*\*")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}")


def final_answer(text: str) -> str:
    """What follows FINAL ANSWER:, such a heading or "the final answer is", without Markdown or a box around it."""
    text = _FINAL_FIELD.sub(r"\nFinal answer: \2\3\4\n", _HTML_AROUND_LABEL.sub(r"**\2**", text))
    label = sentence = None
    for found in _FINAL_ANSWER.finditer(text):
        if found["sentence"]:
            sentence = found
        elif found["heading"] is None or _OPENS_HEADING.search(text, max(found.start() - 40, 0), found.start()):
            label, sentence = found, None
    if not (label or sentence):
        plain = list(_PLAIN_ANSWER.finditer(text))
        return _answer_after(plain[-1]) if plain else ""
    labelled = _answer_after(label) if label else ""
    if not sentence:
        return labelled
    stated = _answer_after(sentence)
    if not label or sentence[0] in labelled or parse_number(stated) is not None:
        return stated
    # After a label, "the final answer is well supported" is a remark, unless the reply has just thought again.
    lead_in = text[max(label.end(), sentence.start() - 40) : sentence.start()]
    return stated if re.search(SECOND_THOUGHTS, lead_in, re.I) and not _PRAISE.match(stated) else labelled


def _answer_after(marker: re.Match[str]) -> str:
    text = marker.string
    lines = (line[0].rstrip() for line in _LINE.finditer(text, marker.end()))
    lines = (line for line in lines if not _ONLY_MARKUP.fullmatch(line))
    answer = next(lines, "")
    if answer.endswith(" is:"):
        answer = next(lines, answer)
    if content := boxed(answer):
        return _words_in(content)
    answer = answer.strip(f"{_POINTERS} ") or answer
    if marker["sentence"]:
        answer = _SIGN_OFF.sub("", _NEXT_SENTENCE.sub("", answer))
    elif marker["heading"] is not None:
        answer = _INTRODUCTION.sub("", answer)
    opener = text[marker.start() - 1 : marker.start()]
    answer = _without_emphasis(answer, "" if opener in marker[0] else opener)  # which the marker may have closed
    formula = _INLINE_MATH.fullmatch(answer)
    inner = (formula[1] or formula[2]).strip() if formula else ""
    is_plain = _LATEX_TEXT.fullmatch(inner) or parse_number(inner) is not None
    return _words_in(inner) if is_plain else answer


def _words_in(latex: str) -> str:
    r"""\text{Paris} is Paris, and anything else stays as it is."""
    words = _LATEX_TEXT.fullmatch(latex)
    return words[1].strip() if words else latex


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
