"""The grading rules, where the tables in cases/ cannot say what is right."""

from decimal import Decimal

import pytest

from evalspec.rules import compat
from evalspec.rules.choice import choice
from evalspec.rules.extract import extractor
from evalspec.rules.fuzzy import f1, fuzzy
from evalspec.rules.includes import includes
from evalspec.rules.lm_eval import comparable
from evalspec.rules.match import prefix, vote
from evalspec.rules.numbers import parse_number
from evalspec.rules.reasoning import reasoning_of, strip_reasoning
from evalspec.rules.structure import json_ideals, json_vote, last_object_with
from evalspec.rules.verdict import label_of, read_verdict
from evalspec.settings.grading import Pattern


@pytest.mark.parametrize(
    ("reply", "thinking", "answer"),
    [
        ("x", "", "x"),
        ("<think>a</think>\nx <think>b</think>y", "a\nb", "x y"),
        ("a</think>x", "a", "x"),
        ("x<think>a", "a", ""),
        ("<think>a<think>b</think>c</think>x", "a\nb\nc", "x"),
    ],
)
def test_a_reply_divides_into_thinking_and_answer(reply, thinking, answer):
    assert (reasoning_of(reply), strip_reasoning(reply)) == (thinking, answer)


@pytest.mark.parametrize(
    ("reply", "labels", "marker", "label"),
    [
        ("解释：一致\n结论：正确", ["正确", "错误"], "结论", "正确"),
        ("两者不同。**最终结论**：错误。", ["正确", "错误"], "结论", "错误"),
        ("结论：正确或错误", ["正确", "错误"], "结论", None),
        ("reasoning: same\ncorrect: YES\nconfidence: 90", ["yes", "no"], "correct", "yes"),
        ("Score (1-2): 2", ["1", "2"], "Score (1-2):", "2"),
        ("verdict: not attempted", ["CORRECT", "NOT_ATTEMPTED"], "Verdict", "NOT_ATTEMPTED"),
        ("Verdict: [[A>>B]]", ["A>B", "A>>B", "A=B"], "Verdict", "A>>B"),
        ("Verdict: A-", ["A", "A-", "A+"], "Verdict", "A-"),
        ("Verdict: −1", ["-1", "0", "1"], "Verdict", "-1"),
        ("Verdict: 👍", ["👍", "👎"], "Verdict", "👍"),
        ("Verdict: a", ["a", "A"], "Verdict", None),
    ],
)
def test_the_marker_and_labels_are_the_specs_own(reply, labels, marker, label):
    assert read_verdict(reply, labels, marker) == label


@pytest.mark.parametrize(
    ("value", "labels", "label"),
    [
        (" YES. ", ["yes", "no"], "yes"),
        (False, ["Yes", "No"], "No"),
        (True, ["True", "False"], "True"),
        (True, ["A", "B"], None),
        (1.0, ["0", "1"], "1"),
        (0, ["0", "1"], "0"),
        (0.5, ["0", "1"], None),
        ("yes, or no", ["yes", "no"], None),
        (None, ["None", "Some"], None),
        (["yes"], ["yes", "no"], None),
    ],
)
def test_a_structured_field_names_a_label(value, labels, label):
    assert label_of(value, labels) == label


@pytest.mark.parametrize(
    ("mode", "same", "other"),
    [
        ("number", ["18", "18.00", "$18", "1.8e1"], "180"),
        ("number", ["0", "-0.0"], "none"),
        ("quasi_exact", ["1000", "$1,000", "1000.0"], "1;000"),
        ("quasi_exact", ["1,2", "1; 2.0"], "12"),
        ("quasi_exact", ["St. Louis", "st louis"], "Louis"),
        ("prefix", ["Paris", "Paris."], "paris"),
        ("exact", ["Paris"], "Paris."),
    ],
)
def test_equal_answers_share_a_vote(mode, same, other):
    assert {vote(mode, answer) for answer in same} == {vote(mode, same[0])}
    assert vote(mode, other) != vote(mode, same[0])


def test_equal_structures_share_a_vote():
    assert json_vote('{"a": 1, "b": []}') == json_vote('```json\n{"b": [], "a": 1.0}\n```') != json_vote('{"a": 1}')
    assert json_vote("True") != json_vote("true")


@pytest.mark.parametrize(
    ("answer", "ideal", "score"),
    [
        ("the red fox", "Red fox", 1),
        ("red red", "red fox", 0.5),
        ("cat", "dog", 0),
        ("是长江", "长江", 0.8),
        ("?", "!", 0),
    ],
)
def test_f1_counts_shared_words(answer, ideal, score):
    assert f1(answer, ideal) == score


def test_a_number_keeps_every_digit():
    assert parse_number("-$1,234.000000000000000000000000000001") == Decimal("-1234.000000000000000000000000000001")


@pytest.mark.parametrize("setting", [Pattern("("), Pattern("a{99999999999999999999}")])
def test_a_bad_extractor_is_refused(setting):
    with pytest.raises(ValueError, match="is not a valid pattern"):
        extractor(setting)


@pytest.mark.parametrize("parse", [json_ideals, compat.json_ideals])
@pytest.mark.parametrize(
    ("ideal", "cause"), [(["1", "Paris"], "'Paris' is not JSON"), ("[" * 10**6, "too deeply")], ids=["text", "deep"]
)
def test_an_ideal_that_is_not_json_is_refused(parse, ideal, cause):
    with pytest.raises(ValueError, match=cause):
        parse(ideal)


@pytest.mark.parametrize(
    ("reply", "letters", "chosen"),
    [
        ("Answer: M", "ABCDEFGHIJKLMN", "M"),
        ("B fits. It relies on E.", "ABCD", "B"),
        ("A is tempting. Answer: F", "ABCD", ""),
    ],
)
def test_only_a_letter_that_exists_is_chosen(reply, letters, chosen):
    assert choice(reply, letters) == chosen


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('Here it is:\n```json\n{"correct": "yes", "why": "a {b}"}\n```\nDone.', "yes"),
        ('The reply holds {"correct": "yes"}, which I ignore. {"correct": "no", "of": {"correct": 1}}', "no"),
        ('{"correct": "yes"} No, wait: {"correct": "no", "why": "it breaks off', None),
        ('Sets such as {1, 2} and {"a": 1} are no verdict.', None),
    ],
)
def test_the_last_json_object_with_the_field_is_read_out_of_prose(text, found):
    assert (last_object_with("correct", text) or {}).get("correct") == found


@pytest.mark.parametrize("rule", [prefix, includes])
@pytest.mark.parametrize(
    ("answer", "ideal", "is_right"),
    [
        ("2 million", "2", False),
        ("2.5 Millionen Menschen", "2.5", False),
        ("$5k", "$5", False),
        ("2 hundred thousand", "2 hundred", False),
        ("12万5000", "12", False),
        ("12万5000", "5000", False),
        ("2 1/2 cups", "2", False),
        ("2 1/2 cups", "1/2", False),
        ("2 ½", "2", False),
        ("2 and a half", "2", False),
        ("6.02 × 10^23", "6.02", False),
        ("2 000 people", "2", False),
        ("12 500 euros", "500", False),
        ("1'250 francs", "1", False),
        ("two million", "two", False),
        ("Twenty-two", "Twenty", False),
        ("twenty two", "two", False),
        ("seventeen", "seven", False),
        ("three and a half", "three", False),
        ("2 000 people", "2 000", True),
        ("100 200 300", "100", True),
        ("4\n120 / 30 is 4", "4", True),
        ("5 100-metre races", "5", True),
        ("two millionaires", "two", True),
        ("twenty-two cats", "twenty-two", True),
        ("two, of twenty-two", "two", True),
        ("2 million people", "2 million", True),
        ("2 1/2 cups", "2 1/2", True),
        ("2 millionaires", "2", True),
        ("2, of 5 million", "2", True),
        ("3千克", "3", True),
        ("300 K", "300", True),
        ("7 5/18/2018", "7", True),
        ("7 24/7 shops", "7", True),
        ("4 x 10 boxes", "4", True),
    ],
)
def test_a_part_of_a_number_is_not_that_number(rule, answer, ideal, is_right):
    assert rule(answer, ideal) is is_right


@pytest.mark.parametrize(("answer", "is_right"), [("3千克", True), ("3千", False)])
def test_the_kilo_of_a_unit_is_no_word_of_scale(answer, is_right):
    assert fuzzy(answer, "3") is is_right


@pytest.mark.parametrize("pattern", ["\x02", "[\x00-\x02]", "[\x01-\x1f]"])
def test_a_pattern_to_ignore_may_name_control_characters(pattern):
    assert comparable([pattern], ignore_case=False, ignore_punctuation=False)("a\x02b (1)") == "ab (1)"


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [("([^\x00-\x02]+)\x01", "\x02f(1)?\x01", "f(1)?"), ("(\\w)\x01", "aa b\x01", "b"), ("\b(a)\\1\b", "aab aa", "a")],
)
def test_a_control_character_is_no_back_reference(pattern, text, found):
    assert extractor(Pattern(pattern))(text) == found
