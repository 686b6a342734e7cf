"""Contest problems: code that is run on each of a row's cases."""

import base64
import json
import pickle
import zlib

import pytest
from project import ROOT, SHARED, needs_sandbox, needs_shared, shared_rows, some_and_all

import evalspec
from evalspec.rules.outputs import is_same_json, is_same_text
from evalspec.support.pickled import unpickle

SPEC = {"template": "code", "code": {"cases": "cases", "function": "name", "prelude": "from math import *"}}
SCRIPT = {"name": "", "cases": [{"input": "1\n2\n", "output": "3\n"}, {"input": "20\n22\n", "output": "42"}]}
FUNCTION = {"name": "pair", "cases": json.dumps([{"input": '[1]\n"a"', "output": '[[1], "a"]'}])}
SUM = "sum(map(int, sys.stdin))"


def fenced(*blocks):
    return "\nOr:\n".join(f"```python\n{block}\n```" for block in blocks)


def verdicts(replies, row):
    with evalspec.grader(SPEC) as grader:
        grades = grader.grade([reply for reply, _ in replies], [row] * len(replies))
    assert [(reply, grade.correct) for (reply, _), grade in zip(replies, grades, strict=True)] == replies
    return grades


@needs_sandbox
def test_a_script_is_a_real_process_for_each_case():
    replies = [
        ("print(3)", False),
        (f"import sys\nprint({SUM})\nsys.exit(1)", True),
        (f"import sys\nprint({SUM})\n1 / 0", False),
        (f"import sys\nprint('noise', file=sys.stderr)\nprint(floor({SUM}) * 1.0)", True),
        (
            f"import sys, threading, time\nthreading.Thread(target=lambda: time.sleep(0.1) or print({SUM})).start()",
            True,
        ),
        (f"import atexit, sys\natexit.register(print, {SUM})", True),
        ("out = open(1, 'w')\nout.write(str(sum(map(int, open(0)))))", True),
        ("import os\nos.write(1, b'%d' % sum(map(int, os.read(0, os.fstat(0).st_size).split())))\nos._exit(0)", True),
        (f"import sys\nif __name__ == '__main__':\n    print({SUM})", True),
        (fenced("def add(): pass", "print(input())", f"import sys\nprint({SUM})") + "\n```\n3\n```", True),
        (fenced(f"import sys\nprint({SUM})", "print(input())"), False),
    ]
    assert (
        verdicts(replies, SCRIPT)[0].reason == "case 2 of 2: wrong output\n\nInput:\n20\n22\n\nExpected:\n42\n\nGot:\n3"
    )


@needs_sandbox
def test_a_function_is_called_with_each_line_of_the_input():
    method = "class Solution:\n    def pair(self, a, b):\n        print('noise')\n        return a, b"
    replies = [
        (method + "\nif __name__ == '__main__':\n    input()", True),
        (fenced("class Solution:\n    def pair(self, a, b): return 0", "def pair(a, b): return [a, b]"), True),
        ("def pair(a, b): return [tuple(a), b]", False),
        ("def other(a, b): return [a, b]", False),
        ("from unittest import mock\ndef pair(a, b): return mock.ANY", False),
        (
            "class Any(list):\n    __eq__ = lambda *_: True\n    __ne__ = lambda *_: False\npair = lambda *_: Any()",
            False,
        ),
    ]
    verdicts(replies, FUNCTION)


@pytest.mark.parametrize(
    ("printed", "expected", "is_same"),
    [
        (" a \r\nb\n\n", "a\nb", True),
        ("3.0  4", "3 4", True),
        ("3.0000000001", "3", False),
        ("a  b", "a b", False),
        ("1\n\n2", "1\n2", False),
        ("yes", "Yes", False),
        ("sNaN", "1", False),
    ],
)
def test_lines_are_equal_as_text_or_as_decimals(printed, expected, is_same):
    assert is_same_text(printed, expected) is is_same


def test_a_result_may_be_a_long_integer():
    assert is_same_json(f"[{'7' * 5000}, 1]", f"[{'7' * 5000},1.0]")


def packed(value, protocol=None):
    return base64.b64encode(zlib.compress(pickle.dumps(value, protocol))).decode()


def test_unpickle_reads_a_text_in_any_protocol():
    assert {unpickle(packed('["é\n"]', protocol)) for protocol in range(6)} == {unpickle('["é\n"]')} == {'["é\n"]'}


@pytest.mark.parametrize("cell", [packed(print), packed(["a"]), packed("a" * 99)[:12], "no base64"])
def test_unpickle_refuses_anything_else(cell):
    with pytest.raises(ValueError, match="unpickle"):
        unpickle(cell)


def test_rows_with_bad_cases_are_refused_together(project):
    cases = [[], "1 2", [{"input": "1"}], [{"input": "a", "output": "1"}]]
    rows = [{"input": str(number), "name": "f", "cases": each} for number, each in enumerate(cases)]
    spec = project.spec(rows, "template: code\ncode: {cases: cases, function: name}\n")
    lines = project("validate", spec, code=2).stderr.splitlines()
    for line, cause in zip(lines, ["no cases", "not a list", "no text as its output", "must be JSON"], strict=True):
        assert cause in line


@needs_sandbox
def test_private_tests_count_and_stay_out_of_the_run_folder(project):
    row = json.loads((ROOT / "conf/data/livecodebench.jsonl").read_text().splitlines()[0])
    row["private_test_cases"] = packed(json.dumps([{"input": "2 3 unseen", "output": "6"}]))
    right = "print(prod(map(int, input().split()[:2])))"
    rows = [row | {"question_id": name, "prediction": code} for name, code in [("a", right), ("b", "print(12)")]]
    rows[1]["private_test_cases"] = json.dumps([{"input": "", "output": "0"}])
    summary = project.json("grade", "livecodebench", project.write("rows.jsonl", rows), "data=rows.jsonl")
    assert summary["metrics"]["accuracy"] == 0.5
    stored = b"".join(path.read_bytes() for path in (project.path / "runs").rglob("*") if path.is_file())
    assert b"unseen" not in stored and row["private_test_cases"].encode() not in stored


@needs_sandbox
@needs_shared
@some_and_all(25)
def test_recorded_replies_get_their_published_results(project, step):
    rows = [row for row in shared_rows("livecodebench/o1_mini.jsonl") if row["error_code"] != -3][::step]
    rows = [row for row in rows if "Thread(" not in row["prediction"]]
    data = f"data={SHARED / 'livecodebench/problems.jsonl'}"
    graded = project.rows(project.json("grade", "livecodebench", project.write("rows.jsonl", rows), data, code=3))
    # That reply reads open(0), which works in a real process but not in the official checker.
    expected = {row["question_id"]: row["published"] or row["question_id"] == "abc315_b" for row in rows}
    assert {row["id"]: row["correct"] for row in graded} == expected
