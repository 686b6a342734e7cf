"""The translation template, through the real command, with sacrebleu's own corpus scores as the reference."""

import json
from random import Random

import pytest
import sacrebleu
from endpoint import error
from project import model, needs_shared, shared_rows, some_and_all
from pytest import approx

from evalspec.core.metrics import Corpus
from evalspec.stats.definitions import metric_of
from evalspec.stats.metrics import Measure

TEMPLATE = "template: translation\n"


def corpus_scores(answers, *references, **options):
    return {
        "chrf": approx(sacrebleu.corpus_chrf(answers, references).score / 100),
        "bleu": approx(sacrebleu.corpus_bleu(answers, references, **options).score / 100),
    }


def scores_of(summary):
    return {name: summary["metrics"][name] for name in ("chrf", "bleu")}


def test_an_empty_reply_stays_in_the_corpus_and_a_failure_does_not(project, serve):
    first = ["Die Fähre legt heute mittags ab.", "Bitte schließen Sie das große Tor.", "Es regnet seit drei Tagen."]
    replies = {"0": f"<think>Hm.</think>{first[0]}", "1": "Bitte mach das große Tor zu!", "2": "", "3": None}
    ideals = [first[0], [first[1], "Bitte mach das große Tor zu."], first[2], "Nie gesehen."]
    server = serve(lambda request: error(400, "no") if request.last == "3" else replies[request.last])
    spec = project.spec([{"input": str(n), "ideal": ideal} for n, ideal in enumerate(ideals)], TEMPLATE)
    summary = project.json("run", spec, *model(server), code=3)
    assert scores_of(summary) == corpus_scores([first[0], replies["1"], ""], first, [None, ideals[1][1], None])
    assert (summary["headline"]["metric"], summary["counts"]["errors"]) == ("chrf", 1)
    assert [row["correct"] for row in project.rows(summary)] == [True, False, False, None]


PAIRS = {
    "zh": [("今天天气很好，我们去散步。", "今天天气很好，我们去跑步。")] * 4 + [("The New York Times", "纽约时报")],
    "ja": [("今日はとても良い天気です。", "今日はとても悪い天気です。")],
    "th": [("วันนี้อากาศดีมาก", "วันนี้อากาศร้อนมาก")],
    "ko": [("오늘은 날씨가 아주 좋아서 산책을 갑니다.", "오늘은 날씨가 아주 좋아서 운동을 갑니다.")],
    "en": [("He went to 北京 by train last week.", "He went to 北京 by train this week.")],
}
TOKENIZERS = {"zh": "zh", "ja": "char", "th": "char", "ko": "13a", "en": "13a"}


def bleu_of(pairs, tokenize):
    references, answers = zip(*pairs, strict=True)
    return corpus_scores(answers, references, tokenize=tokenize)["bleu"]


def spec_of(project, languages, more=""):
    rows = [
        {"input": f"{language}{n}", "language": language, "ideal": ideal, "prediction": answer}
        for language in languages
        for n, (ideal, answer) in enumerate(PAIRS[language])
    ]
    return project.spec(rows, TEMPLATE + more)


def test_each_group_is_tokenized_by_its_script(project):
    summary = project.json("grade", spec_of(project, PAIRS, "group_by: language\nmetric: bleu"), "data.jsonl")
    scores = {language: group["headline"]["value"] for language, group in summary["groups"]["language"].items()}
    assert scores == {language: bleu_of(pairs, TOKENIZERS[language]) for language, pairs in PAIRS.items()}


@pytest.mark.parametrize("setting", ["translation.tokenize=13a", "grading.compat=lm-eval"])
def test_a_tokenizer_that_is_set_holds_for_every_script(project, setting):
    summary = project.json("grade", spec_of(project, ["zh"]), "data.jsonl", setting)
    assert summary["metrics"]["bleu"] == bleu_of(PAIRS["zh"], "13a")


@pytest.mark.slow
def test_the_paired_bootstrap_sees_a_steady_gap_between_overlapping_intervals(project):
    rng = Random(0)
    words = ["".join(rng.choices("abcdefghijklmnop", k=5)) for _ in range(200)]
    rows = []
    for number in range(40):
        ideal, kept = rng.sample(words, 30), rng.randint(3, 29)
        rows.append({"input": str(number), "ideal": " ".join(ideal), "a": " ".join(ideal[:kept])})
        rows[-1]["b"] = " ".join(ideal[: kept + 1])
    spec = project.spec(rows, TEMPLATE)
    a, b = (project.json("grade", spec, "data.jsonl", f"data.fields.prediction={side}") for side in "ab")
    assert a["headline"]["interval"][1] > b["headline"]["interval"][0]
    result = project.json("compare", a["path"], b["path"], "--gate", "0")
    assert (result["metric"], result["difference"]) == ("chrf", approx(b["metrics"]["chrf"] - a["metrics"]["chrf"]))
    assert 0 < result["interval"][0] < result["difference"] < result["interval"][1] and result["p_value"] < 0.01
    worse = json.loads(
        project("compare", b["path"], a["path"], "--gate", "0.01", "--metric", "bleu", "--json", code=1).stdout
    )
    assert worse["difference"] == approx(a["metrics"]["bleu"] - b["metrics"]["bleu"])


def test_a_handful_of_questions_shows_no_difference():
    chrf = metric_of(Corpus("chrf"))
    worse, better = ([Measure((9, 9, matches) * 6, 1, 0)] * 5 for matches in (3, 6))
    assert chrf.difference(worse, better) == (approx(1 / 3), (-1, 1), 1)


@needs_shared
@some_and_all(20)
def test_wmt22s_published_scores(project, step):
    rows = shared_rows("wmt22/en-de.jsonl")[::step]
    fields = ["data.fields.input=source", "data.fields.ideal=reference"]
    summary = project.json("grade", project.spec(rows, TEMPLATE), "data.jsonl", *fields)
    assert scores_of(summary) == corpus_scores([row["prediction"] for row in rows], [row["reference"] for row in rows])
    if step == 1:
        assert scores_of(summary) == approx({"bleu": 0.3836852355513645, "chrf": 0.6464010318069295}, abs=1e-12)
