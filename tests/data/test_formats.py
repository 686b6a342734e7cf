import csv
import datetime
import gzip
import io
import json
import tracemalloc
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest
from files import parquet, workbook
from hypothesis import given, settings
from hypothesis import strategies as st
from project import SHARED

from evalspec.data.formats import RECORD_READERS, TABLE_READERS, read_rows, text
from evalspec.support import limits
from evalspec.support.errors import EvalspecError

COLUMNS = {"id", "input", "question", "ideal", "answer"}
ROWS = [{"question": "Où, ça?", "answer": "007"}, {"question": "Two\nlines", "answer": "b"}]
ONE, TWO = (json.dumps(row, ensure_ascii=False) for row in ROWS)
CSV = 'question,answer\n"Où, ça?",007\n"Two\nlines",b\n'
SEMICOLONS = 'question;answer\nOù, ça?;007\n"Two\nlines";b\n'
SHEET = [["question", "answer"], *(list(row.values()) for row in ROWS)]
NQ301 = SHARED / "nq301/NQ301_human.tsv"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """The rows by number, and the problems without their folder."""
    folder = tmp_path_factory.mktemp("formats")

    def read(name, content, columns=COLUMNS):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        problems = []
        rows = list(read_rows(folder / name, problems, columns))
        return rows, [problem.removeprefix(str(folder))[1:] for problem in problems]

    return read


def cases(table):
    return [pytest.param(*case, id=f"{index}-{case[0]}") for index, case in enumerate(table)]


ORDINARY = [
    ("a.jsonl", f"{ONE}\n{TWO}", [1, 2]),
    ("a.NDJSON", f"\ufeff{ONE}\r\n \r\n\ufeff{TWO}\r\n", [1, 3]),
    ("a.Jsonl.GZ", gzip.compress(f"{ONE}\n{TWO}\n".encode()), [1, 2]),
    ("unpacked.jsonl.gz", f"{ONE}\n{TWO}\n", [1, 2]),
    ("list.jsonl", f"[{ONE},\n{TWO}]", [1, 2]),
    ("a.json", f"\ufeff[\r\n{ONE},\r\n\r\n{TWO}\r\n]", [2, 4]),
    ("lines.json", f"{ONE}\n{TWO}\n", [1, 2]),
    ("wrapped.json", f'{{"id": "x", "tags": ["[{{"],\n"data": [\n{ONE}, {TWO}]}}', [3, 3]),
    ("a.csv", CSV, [2, 3]),
    ("windows.CSV", "\ufeff" + CSV.replace("\n", "\r\n"), [2, 3]),
    ("mac.csv", CSV.replace("\n", "\r"), [2, 3]),
    ("a.csv.gz", gzip.compress(CSV.encode()), [2, 3]),
    ("a.tsv", SEMICOLONS.replace(";", "\t"), [2, 3]),
    ("tabs.csv", SEMICOLONS.replace(";", "\t"), [2, 3]),
    ("pipes.csv", SEMICOLONS.replace(";", "|"), [2, 3]),
    ("semicolons.csv", SEMICOLONS, [2, 3]),
    ("hint.csv", f"sep=;\n{SEMICOLONS}", [3, 4]),
    ("title.csv", f"Quiz, autumn, draft\n\n{SEMICOLONS}", [4, 5]),
    ("padded-title.csv", f"Quiz,\n,\n{CSV},\n  \n", [4, 5]),
    ("spaced.csv", 'question , answer \n"Où, ça?", "007"\n"Two\nlines", b\n', [2, 3]),
    ("trailing.csv", 'question,answer,\n"Où, ça?",007,\n"Two\nlines",b,\n', [2, 3]),
    ("pandas.csv", ',question,answer\n0,"Où, ça?",007\n1,"Two\nlines",b\n', [2, 3]),
    ("a.xlsx", workbook(data=SHEET), [2, 3]),
    ("offset.XLSX", workbook(data=[[], [None, "Quiz"], [], *([None, *row] for row in SHEET)]), [5, 6]),
    ("sheets.xlsx", workbook(empty=[], notes=[["Read me"]], data=SHEET), [2, 3]),
    ("hidden.xlsx", workbook(lambda book: setattr(book["old"], "sheet_state", "hidden"), new=SHEET, old=SHEET), [2, 3]),
    ("a.parquet", parquet(pyarrow.Table.from_pylist(ROWS)), [1, 2]),
]


@pytest.mark.parametrize("columns", [COLUMNS, {"other"}], ids=["named", "unnamed"])
@pytest.mark.parametrize(("name", "content", "numbers"), cases(ORDINARY))
def test_ordinary_files_give_the_clean_rows_with_their_own_numbers(read, name, content, numbers, columns):
    assert read(name, content, columns) == (list(zip(numbers, ROWS, strict=True)), [])


EXACT = [
    ("empty.csv", "", []),
    ("empty.json", "[]", []),
    ("header.csv", "question,answer\n", []),
    ("case.csv", "Question,ANSWER\n a ,b\n", [{"Question": " a ", "ANSWER": "b"}]),
    ("details.csv", "By,me\nOn,Monday\n\nquestion,answer\na,b\n", [{"question": "a", "answer": "b"}]),
    ("value.csv", "text,kind\na,question\n", [{"text": "a", "kind": "question"}]),
    ("single.csv", "question\na; b\nc; d\n", [{"question": "a; b"}, {"question": "c; d"}]),
    ("breaks.csv", "question,answer\na\u2028b\x85c\x0cd,e\n", [{"question": "a\u2028b\x85c\x0cd", "answer": "e"}]),
    ("breaks.jsonl", '{"question": "a\u2028b\x85c"}\n', [{"question": "a\u2028b\x85c"}]),
    ("big.csv", f"question,answer\n{'x' * 300_000},b\n", [{"question": "x" * 300_000, "answer": "b"}]),
    ("verse.csv", 'question,answer\n"a, b\nc, d\ne",f\n', [{"question": "a, b\nc, d\ne", "answer": "f"}]),
    ("bare.tsv", 'question\tanswer\n"Up" by?\t"x"\n', [{"question": '"Up" by?', "answer": '"x"'}]),
    ("inch.tsv", 'id\tx\n1\t"a\n2\t5"\n', [{"id": "1", "x": '"a'}, {"id": "2", "x": '5"'}]),
    ("markdown.csv", "| question | answer |\n|---|---|\n|a|b|\n", [{"question": "a", "answer": "b"}]),
    ("row.json", '{"input": [{"role": "user"}], "ideal": 1}', [{"input": [{"role": "user"}], "ideal": 1}]),
    ("nan.jsonl", '{"answer": NaN}\n', [{"answer": None}]),
]


@pytest.mark.parametrize(("name", "content", "expected"), cases(EXACT))
def test_values_are_read_as_written(read, name, content, expected):
    rows, problems = read(name, content)
    assert ([row for _, row in rows], problems) == (expected, [])


BROKEN = [
    ("a.jsonl", f"{{oops\n{ONE}\n[1]\n{TWO[:9]}", [2], ["1: not valid", "3: the row is not", "4: not valid"]),
    ("a.jsonl", f"{ONE}\n{'[' * 100_000}\n", [1], ["2: not valid JSON (it is nested"]),
    ("a.json", f"[\n{ONE},\n7]", [2], ["3: the row is not"]),
    ("a.csv", "question,answer\na,b,c\nd\ne,f\n", [4], ["2: the row has more", "3: the row has fewer"]),
    ("a.csv", "question,answer,notes\na,1,000,\nb,2,\n", [3], ["2: the row has more"]),
    ("a.csv", "question,answer,notes\na,1,000,\n", [], ["2: the row has more"]),
    ("a.csv", "question,answer,\na,b,c\n", [], ["2: the row has more"]),
    ("a.csv", "question\na, b\nc, d\n", [], ["2: the row has more", "3: the row has more"]),
    ("a.csv", 'question,answer\na,b\n"c,d\ne,f\n', [2], ["3: a quote"]),
    ("a.csv", 'question,answer\n"a,b\n"c",d\ne,f\n', [4], ["2: a quote"]),
    ("a.csv", 'question,answer\n"a,b\nc,d\nsize 5",f\n', [], ["2: a quoted cell runs"]),
    ("a.tsv", 'question\tanswer\n"say ""a"""\tb\n"c\td\n', [2], ["3: a quote"]),
    ("a.csv", "question,answer\na,b\n\ufeffAnswer,Question\nc,d\n", [2, 4], ["3: the header is repeated"]),
    ("a.csv", "question,answer\nTotal,1\na,2\nTotal,3\n", [2, 3], ["4: the last row looks like a totals"]),
    ("a.xlsx", workbook(data=[*SHEET, ["a", "b", "c"], SHEET[0]]), [2, 3], ["4: the row has more", "5: the header"]),
]


@pytest.mark.parametrize(("name", "content", "kept", "starts"), cases(BROKEN))
def test_broken_rows_are_skipped_and_reported_together(read, name, content, kept, starts):
    rows, problems = read(name, content)
    assert [number for number, _ in rows] == kept
    assert all(problem.startswith(f"{name}:{start}") for problem, start in zip(problems, starts, strict=True))


def test_a_file_of_nothing_but_broken_rows_is_given_up_on(read):
    _, problems = read("a.jsonl", "x\n" * 5000)
    assert len(problems) == 1001 and "stopped reading" in problems[-1]


UNREADABLE = [
    *(
        (f"a{ending}", "version https://git-lfs.github.com/spec/v1\n", "Git LFS")
        for ending in [*RECORD_READERS, *TABLE_READERS, ".bin"]
    ),
    ("a.csv", "\n<!DOCTYPE html>\n<html>", "HTML page"),
    ("a.txt", CSV, "unknown file ending"),
    ("a.csv", CSV.encode("cp1252"), "a.csv:2: the file is not UTF-8"),
    ("a.jsonl", b'{"a": 1}\r\n' * 5000 + b"\xe9\n", "a.jsonl:5001: the file is not UTF-8"),
    ("a.csv", CSV.encode("utf-16"), "a.csv:1: the file is not UTF-8"),
    ("a.csv", "question,answer".encode("utf-16-le"), "a.csv:1: the file is not UTF-8"),
    ("a.csv", workbook(data=SHEET), "Correct its ending"),
    ("a.csv.gz", gzip.compress(CSV.encode())[:-12], "cut off"),
    ("a.csv", "question,answer, Answer\n", 'a.csv:1: the header has more than one column "answer"'),
    ("a.csv", f"q,a\n1,2\n{CSV}", "a.csv:3: this looks like the header"),
    ("a.json", f"[\n{ONE},\n]", "not valid JSON"),
    ("a.json", "7", "not a JSON object"),
    ("a.json", f'{{"train": [{ONE}], "test": [{TWO}]}}', "several lists of rows .train, test"),
    ("a.json", f'{{"test": [{ONE}], "test": [{TWO}]}}', "more than once"),
    ("a.json", '{"question": {"0": "a"}, "answer": {"0": "b"}}', "no list of rows"),
    ("a.xlsx", CSV, "not a readable xlsx"),
    ("a.xlsx", workbook(dev=SHEET, test=SHEET), "several sheets hold data .dev, test"),
    ("a.xlsx", workbook(lambda book: book["a"].cell(1_048_576, 16_384, "x"), a=SHEET), "column XFD and row 1048576"),
    ("a.parquet", CSV, "not a readable Parquet"),
    ("a.parquet", parquet(pyarrow.table([[1], [2]], names=["id", "id"])), 'more than one column "id"'),
]


@pytest.mark.parametrize(("name", "content", "cause"), cases(UNREADABLE))
def test_an_unreadable_or_ambiguous_file_names_the_cause(read, name, content, cause):
    with pytest.raises(EvalspecError, match=cause):
        read(name, content)


@pytest.mark.parametrize(("name", "cause"), [("missing.csv", "no such file"), ("", "this is a folder")])
def test_a_path_that_is_no_file_is_refused(tmp_path, name, cause):
    with pytest.raises(EvalspecError, match=cause):
        list(read_rows(tmp_path / name, []))


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        ("a.jsonl.gz", b'{"a": 1}\n{"a": "', b"x"),
        ("a.json.gz", b"[\n", b'{"a": 1},\n'),
        ("a.csv.gz", b"a,b\n", b"x"),
        ("a.csv.gz", b'a,b\n1,"', b"a long cell\n"),
    ],
)
def test_oversize_content_is_refused_without_being_loaded(read, monkeypatch, name, start, filler):
    monkeypatch.setattr(limits, "ROW_BYTES", 20_000)
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 80_000)
    bomb = gzip.compress(start + filler * (20_000_000 // len(filler)), 1)
    tracemalloc.start()
    try:
        with pytest.raises(EvalspecError, match="larger than the limit"):
            read(name, bomb)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        ("a.jsonl.gz", "", "\n"),
        ("a.jsonl.gz", f"{ONE}\n{TWO}\n", " \r\n"),
        ("a.jsonl.gz", "", "\n" * 900 + f"{ONE}\n"),
        ("a.jsonl.gz", "", " " * 10_000 + "\n"),
        ("a.json.gz", "[\n", "\n"),
        ("a.csv.gz", CSV, '"",\n'),
        ("a.csv.gz", CSV, "---,---\n"),
        ("a.tsv.gz", "question\tanswer\n", "\t\n"),
    ],
    ids=["only", "after-rows", "between-rows", "long", "in-a-list", "empty-cells", "rules", "tabs"],
)
def test_a_flood_of_empty_lines_is_refused_before_its_end(read, monkeypatch, name, start, filler):
    monkeypatch.setattr(limits, "ROW_BYTES", 20_000)
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 80_000)
    monkeypatch.setattr(text, "MOST_EMPTY_LINES", 1000)
    flood = gzip.compress((start + filler * (1_000_000 // len(filler))).encode(), 1)
    with pytest.raises(EvalspecError, match="empty lines are over the limit"):
        read(name, flood[:-12])  # Its end would give another error.


def test_a_double_spaced_file_may_be_of_any_length(read, monkeypatch):
    monkeypatch.setattr(text, "MOST_EMPTY_LINES", 10)
    rows, problems = read("a.jsonl", f"{ONE}\n\n" * 100 + "\n" * 10)
    assert (len(rows), problems) == (100, [])


OVERSIZE = [
    ("a.jsonl", f'{{"a": "{"题" * 700}"}}'),
    ("a.json", json.dumps([{"a": ["x" * 100] * 30}], indent=1)),
    ("a.parquet", parquet(pyarrow.table({"a": ["x" * 3000]}))),
    ("a.xlsx", workbook(a=[["x" * 30_000]])),
]


@pytest.mark.parametrize(("name", "content"), cases(OVERSIZE))
def test_every_format_has_a_size_limit(read, monkeypatch, name, content):
    monkeypatch.setattr(limits, "ROW_BYTES", 2000)
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 8_000)
    with pytest.raises(EvalspecError, match="larger than the limit"):
        read(name, content)


def test_workbook_cells_become_json_values(read):
    cells = [18.0, 0.1 + 0.7, True, datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 3, 4), None, "007"]
    [(_, row)], _ = read("a.xlsx", workbook(data=[list("abcdefg"), cells]))
    assert json.dumps(list(row.values())) == '[18, 0.8, true, "2024-01-02", "2024-01-02T03:04:00", "", "007"]'


def test_a_cell_merged_downwards_belongs_to_each_of_its_rows(read):
    rows, _ = read("a.xlsx", workbook(lambda book: book["data"].merge_cells("B2:B3"), data=SHEET))
    assert [row["answer"] for _, row in rows] == ["007", "007"]


def test_parquet_values_become_json_values(read):
    table = {
        "day": [datetime.date(2024, 1, 2)],
        "price": [Decimal("0.00000010")],
        "small": pyarrow.array([0.1], "float32"),
        "nan": [float("nan")],
        "image": [{"bytes": b"\x89PNG", "path": "a.png"}],
        "choices": [["a", "b"]],
    }
    [(_, row)], _ = read("a.parquet", parquet(pyarrow.table(table)))
    assert list(row.values()) == ["2024-01-02", "0.00000010", 0.1, None, {"bytes": None, "path": "a.png"}, ["a", "b"]]


CELL = st.text(' ,;|\t\n"x题\u2028', max_size=6).map(lambda text: text + "y")


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.tuples(CELL, CELL), max_size=5), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_writes_is_read_back(read, table, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("question", "answer"), *table])
    rows, problems = read("a.csv", file.getvalue())
    assert ([tuple(row.values()) for _, row in rows], problems) == (table, [])


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*'{}[],;:"\n\t \0', "id", "sep=", "1", '"a"', ONE])), st.sampled_from(["csv", "json"]))
def test_any_text_gives_rows_or_a_message(read, pieces, ending):
    try:
        rows, problems = read(f"a.{ending}", "".join(pieces))
    except EvalspecError as error:
        rows, problems = [], error.problems
    assert all(isinstance(row, dict) for _, row in rows) and all(f"a.{ending}:" in problem for problem in problems)


@pytest.mark.skipif(not NQ301.exists(), reason="needs the NQ301 labels")
def test_a_real_tsv_keeps_its_bare_quotes():
    problems = []
    answers = [row["Model answer"] for _, row in read_rows(NQ301, problems, COLUMNS)]
    assert (answers, problems) == ([line.split("\t")[2] for line in NQ301.read_text("utf-8").splitlines()[1:]], [])
