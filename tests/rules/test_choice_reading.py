"""Which option a reply chooses, and which options cannot be shuffled."""

import pytest

from evalspec.rules.choice import choice
from evalspec.rules.options import depend_on_order

PLANETS = ["Mars", "Jupiter", "Venus", "Saturn"]


@pytest.mark.parametrize(
    ("reply", "chosen"),
    [
        ("Answer: A\nAnswer: <b>B</b>", "B"),
        ("Answer: A\nAnswer: ✅ [[B]]", "B"),
        ("Answer: A\nAnswer: -> B", "B"),
        ("Answer: A\n**Final answer**:\n> ~B~", "B"),
        ("Answer: A\n\\fbox{B}", "B"),
        ("Answer: A\n$\\boxed{\\text{\\textbf{(B)}}}$", "B"),
        ('{"answer": "B", "note": "C is close"}', "B"),
        ("Answer: B\nIf mass were meant, the answer would be C.", "B"),
        ("Answer: B\nThe answer would be C if rings counted.", "B"),
        ("Answer: B. Had it asked for rings, I would choose D.", "B"),
        ("The answer is B. Thus C is correct, if x is 0.", "B"),
        ("Answer: A. Wait, if rings count, the answer is D.", "D"),
        ("The answer is A. Let me check.\nFinal answer: C, assuming no rings.", "C"),
        ("If x is 1, the answer is A. If x is 2, the answer is C.", "C"),
        ("Answer: B. Jupiter, D. Saturn", ""),
        ("Answer: B (Jupiter) and D (Saturn)", ""),
        ("Answer: (B) Jupiter or (D)", ""),
        ("It is (B) Jupiter or (D) Saturn.", ""),
        ("Answer: \\boxed{\\text{B}} \\boxed{\\text{D}}", ""),
        ("B looks good.\nAnswer: BD", ""),
        ("Answer: (B) Jupiter, and (D) Saturn is smaller.", "B"),
        ("Answer: (B) Jupiter, not (D) Saturn.", "B"),
        ("Answer: \\boxed{B}, \\boxed{B}", "B"),
        ("Answer: (C) Both (A) and (B)", "C"),
        ("Answer: B. The second best answer is D.", "B"),
        ("Answer: B\n\nA tempting answer is D, which has rings.", "B"),
    ],
)
@pytest.mark.parametrize("options", [PLANETS, []], ids=["with-texts", "without"])
def test_the_last_stated_letter_counts_if_it_is_one_and_has_no_condition(reply, options, chosen):
    assert choice(reply, "ABCD", options=options) == chosen


@pytest.mark.parametrize(
    ("reply", "options", "chosen"),
    [
        ("**jupiter**.", PLANETS, "B"),
        ("A is small. The answer is Jupiter, because it is a giant.", PLANETS, "B"),
        ("<answer>Saturn</answer>", PLANETS, "D"),
        ("Answer: Jupiter\nNo, wait. Answer: C", PLANETS, "C"),
        ("Jupiter is a planet.", PLANETS, ""),
        ("Answer: Jupiter or Saturn", PLANETS, ""),
        ("C is small.\nAnswer: Jupiter or Saturn", PLANETS, ""),
        ("\\boxed{Jupiter} or \\boxed{Saturn}", PLANETS, ""),
        ("Answer:\nB. Jupiter\nD. Saturn", PLANETS, ""),
        ("Answer: A) It is hot and B) It is cold", ["It is hot", "It is cold"], ""),
        ("Answer: C#", ["C#", "Go", "Java"], "A"),
        ("Answer: C", ["C", "Go", "Java"], "C"),
        ("Answer: O", ["A", "B", "AB", "O"], "D"),
        ("Answer: AB", ["A", "B", "AB", "O"], "C"),
        ("Answer: A and B", ["hot", "wet", "A and B"], "C"),
        ("Answer: C. A and B", ["hot", "wet", "A and B"], "C"),
        ("The answer is B. Rome is older.", ["A. Oslo", "B. Rome"], "B"),
        ('{"answer": "Jupiter", "why": "Mars is small"}', PLANETS, "B"),
        ("I think of John C. Calhoun here.", ["John C. Calhoun", "Clay", "Polk"], ""),
        ("$\\boxed{x = 2}$", ["x = 1", "$x=2$"], "B"),
        ("Answer: -5", ["5", "-5"], "B"),
        ("Answer: 1.5", ["1", "15"], ""),
        ("Answer: Co", ["CO", "Co"], "B"),
        ("Answer: 7", ["7", "7", "8"], ""),
    ],
)
def test_an_answer_that_is_one_options_text_chooses_it(reply, options, chosen):
    assert choice(reply, "ABCD"[: len(options)], options=options) == chosen


@pytest.mark.parametrize(
    ("reply", "options", "chosen"),
    [
        ("It's Jupiter.", PLANETS, "B"),
        ("The largest planet is **Jupiter**. It is a gas giant.", PLANETS, "B"),
        ("Jupiter is the largest.", PLANETS, "B"),
        ("Jupiter\n\nIt has 95 moons.", PLANETS, "B"),
        ("Answer: Jupiter (a gas giant)", PLANETS, "B"),
        ("No, it does not.", ["Yes", "No"], "B"),
        ("The statement is false (B).", ["True", "False"], "B"),
        ("10 and 5 are added, and the sum is 15.", ["12", "15"], "B"),
        ("It is not Jupiter.", PLANETS, ""),
        ("I don't think it is Jupiter.", PLANETS, ""),
        ("Jupiter is the wrong answer.", PLANETS, ""),
        ("Could it be Jupiter?", PLANETS, ""),
        ("It is Jupiter, or else Saturn.", PLANETS, ""),
        ("It is Jupiter. Wait, it is Neptune.", PLANETS, ""),
        ("It is larger than Mars.", PLANETS, ""),
        ("No idea.", ["Yes", "No"], ""),
        ("No, I don't know.", ["Yes", "No"], ""),
        ("That is not true.", ["True", "False"], ""),
        ("The sum is 12. Doubling it gives 24.", ["12", "15"], ""),
        ("The sum is 12.5.", ["12", "15"], ""),
        ("The sum is -12.", ["12", "15"], ""),
    ],
)
def test_a_sentence_may_give_the_only_option_that_the_reply_names(reply, options, chosen):
    assert choice(reply, "ABCD"[: len(options)], options=options) == chosen


@pytest.mark.parametrize(
    ("reply", "chosen"),
    [
        ("The largest is **B. Jupiter**.\n\nMars (A) is small, and Saturn (D) comes second.", "B"),
        ("The largest is Jupiter (B). Option A is a small one.", "B"),
        ("**A. Mars**\n\nThe others:\n- B. Jupiter is a giant\n- C. Venus is hot\n- D. Saturn is a giant", "A"),
        ("One candidate is A. Mars. However, it is small. B fits better.", "B"),
        ("One candidate is A. Mars. It is small. That leaves B.", "B"),
        ("A. Mars\nIt is small.\nB. Jupiter\nIt is large.", ""),
    ],
)
def test_remarks_on_the_other_options_do_not_overrule_the_opening_answer(reply, chosen):
    assert choice(reply, "ABCD", options=PLANETS) == chosen


@pytest.mark.parametrize(
    ("reply", "chosen"),
    [
        ("B", "B"),
        ("A", "A"),
        (" (b", "B"),
        ("**B", "B"),
        ("B. It is the largest, and", "B"),
        ("The answer is B. Now C, which", "B"),
        ("Answer: 15", "B"),
        ("Answer: 1", ""),
        ("A good way to", ""),
        ("That leaves B", ""),
        ("Maybe the answer is B, but then", ""),
        ("A. Too small.\nB. This", ""),
        ("Option A says that", ""),
    ],
)
def test_a_cut_off_reply_has_chosen_only_what_it_stated(reply, chosen):
    assert choice(reply, "ABC", options=["1", "15", "20"], is_cut_off=True) == chosen


@pytest.mark.parametrize(
    "option",
    [
        "Both A and B",
        "both (a) and (c) are correct",
        "A and C, but not B",
        "A, B",
        "A & C only",
        "Neither A nor B explains it",
        "Same as option B",
        "Options 1 and 2",
        "All of the above.",
        "None of the options above",
        "All the above are true",
        "The first two options",
        "以上都对",
        "A和B",
        "Todas las anteriores",
    ],
)
def test_an_option_may_refer_to_others(option):
    assert depend_on_order(["hot", "wet", "dry", option])


@pytest.mark.parametrize(
    "option",
    [
        "A",
        "AB",
        "A comet",
        "Vitamins A and D",
        "A + B = C",
        "B ^ not A",
        "{a, b}",
        "I and II only",
        "Above 100 °C",
        "The former president",
        "All of these",
        "Both X and Y",
        "A call option a bank sells",
    ],
)
def test_other_options_can_be_shuffled(option):
    assert not depend_on_order(["hot", "wet", "dry", option])
