"""Cells that a spreadsheet shows otherwise than it stores them, or that hold no value."""

import datetime
import json

import pytest
import xlsxwriter
from files import workbook
from in_process import exported, refusal
from project import model

from evalspec import EvalspecError
from evalspec.compiler import compile_spec


def samples(project, data, **spec):
    project.write("spec.yaml", json.dumps({"template": "match", "data": data} | spec))
    return sorted(compile_spec(project.path / "spec.yaml", dry=True).samples, key=lambda sample: sample.index)


def write_book(project, rows, **forms):
    def edit(book):
        for cell, form in forms.items():
            book["data"][cell].number_format = form

    (project.path / "a.xlsx").write_bytes(workbook(edit, other=[["notes"], [1, 2]], data=rows))


def test_a_cell_without_a_value_is_refused_wherever_it_is_read(project):
    rows = [["question", "answer", "must"], ["a", "#REF!", "x"], ["b", "=1+1", "x"], ["c", 3, "#N/A"], ["d", 4, "=A1"]]
    write_book(project, rows)
    checks = "[{name: right, template: match}, {name: has, assert: row.must in answer}]"
    project.write("spec.yaml", f"template: checks\ndata: a.xlsx\nchecks: {checks}\n")
    told = refusal(project, "spec.yaml")
    lines = {line.split(":")[1]: line for line in told.splitlines() if line.startswith("a.xlsx:")}
    assert '"answer" holds a spreadsheet\'s error #REF!' in lines["2"]
    assert '"answer" holds a formula that was never calculated' in lines["3"]
    assert '"must" holds a spreadsheet\'s error #N/A' in lines["4"]
    assert '"must" holds a formula' in lines["5"]


def test_a_cell_without_a_value_is_no_mistake_where_nothing_reads_it(project):
    rows = [["question", "answer", "note"], ["a", 1, "#REF!"], ["old", "#REF!", ""], [None, None, "=A4"]]
    write_book(project, rows)
    assert [sample.input for sample in samples(project, {"path": "a.xlsx", "where": "question != 'old'"})] == ["a"]


def test_a_formulas_placeholder_is_told_from_its_value(project):
    with xlsxwriter.Workbook(project.path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["question", "a", "b", "c"])
        sheet.write("B1", "answer")
        sheet.write_formula("B2", "=1+1", None, 2)
        sheet.write_string("B3", "#REF!")
        sheet.write_formula("B4", "=1+2")
    assert [sample.ideal for sample in samples(project, {"path": "a.xlsx", "where": "_row < 2"})] == [2, "#REF!"]
    with pytest.raises(EvalspecError, match=r"a\.xlsx:4: .* never calculated"):
        samples(project, "a.xlsx")


def test_an_error_value_is_refused_in_a_joined_csv_file(project):
    project.write("a.csv", "id,question\n1,a\n")
    project.write("b.csv", "id,answer\n1,#DIV/0!\n")
    with pytest.raises(EvalspecError, match="error #DIV/0!"):
        samples(project, {"path": "a.csv", "join": {"path": "b.csv", "on": "id"}})


def test_an_error_value_is_refused_among_recorded_answers(project):
    project.write("a.csv", "question,answer,prediction\na,#REF!,x\n")
    project.write("spec.yaml", "template: match\n")
    assert "error #REF!" in refusal(project, "spec.yaml", recorded=["a.csv"])


@pytest.mark.parametrize("template", ["match", "checks\nchecks: [{name: same, template: match}]"])
def test_an_ideal_is_the_percentage_that_its_cell_shows(project, serve, template):
    rows = [["question", "answer"], ["50%", 0.5], ["33.3%", 1 / 3], ["12.5%", 0.125], ["100%", 1], ["7", 7]]
    write_book(project, rows, B2="0%", B3="0.0%", B4="0.00%", B5="0%", B6='0"%"')
    project.write("spec.yaml", f"template: {template}\ndata: a.xlsx\n")
    summary = project.json("run", "spec.yaml", *model(serve(lambda request: request.last)))
    assert (summary["counts"]["graded"], summary["headline"]["value"]) == (5, 1)


@pytest.mark.parametrize("column", ["prediction", "answer"])
def test_a_recorded_answer_is_the_percentage_that_its_cell_shows(project, column):
    write_book(project, [["question", column, "target"], ["a", 0.5, "50%"], ["b", 0.25, "30%"]], B2="0%", B3="0%")
    project.write("spec.yaml", "template: match\n")
    summary = project.json("grade", "spec.yaml", "a.xlsx", f"data.fields.prediction={column}")
    assert summary["metrics"]["accuracy"] == 0.5


def test_a_prompt_has_the_number_that_a_percentage_stores(project):
    write_book(project, [["question", "answer"], ["a", 0.5]], B2="0%")
    fields = {"input": "{{ answer }} is {{ answer * 100 }}%", "ideal": "{{ answer | float }}"}
    [sample] = samples(project, {"path": "a.xlsx", "fields": fields})
    assert (sample.input, sample.ideal) == ("0.5 is 50.0%", 0.5)


def test_a_date_is_an_ideal_only_if_it_is_shown_as_it_is_read(project):
    day = datetime.date(2024, 1, 2)
    write_book(project, [["question", "answer"], [day, day], ["half", day]], A2="m/d", B2=r"yyyy\-mm\-dd", B3="m/d")
    [sample] = samples(project, {"path": "a.xlsx", "where": "_row == 0"})
    assert (sample.input, sample.ideal) == ("2024-01-02", "2024-01-02")
    with pytest.raises(EvalspecError, match=r"a\.xlsx:3: .* holds a date"):
        samples(project, "a.xlsx")


def test_where_reads_flags_and_numbers_in_a_csv_file(project, serve):
    project.write("a.csv", "question,answer,skip,level\na,a,FALSE,1\nb,b,TRUE,1\nc,c,,2\nd,d,no,10\n")
    project.write(
        "spec.yaml", "template: match\ndata: {path: a.csv, where: not skip and level != 2}\ngroup_by: [skip, level]"
    )
    summary = project.json("run", "spec.yaml", *model(serve(lambda request: request.last)))
    assert [row["input"] for row in exported(project, summary)] == ["a", "d"]
    chosen = project.rows(summary, "--where", "not groups.skip and groups.level > 9 or score < 0")
    assert [row["input"] for row in chosen] == ["d"]


def test_where_does_not_guess_whether_an_ideal_of_zero_is_missing(project):
    project.write("a.csv", "question,answer\na,0\nb,\nc,3\n")
    assert len(samples(project, {"path": "a.csv", "where": "answer != ''"})) == 2
    with pytest.raises(EvalspecError, match="could count as false or as filled"):
        samples(project, {"path": "a.csv", "where": "answer"})


def test_an_imported_tasks_fields_keep_their_meaning(project):
    project.write("a.jsonl", [{"question": "q", "answer": "a", "label": "False"}])
    data = {"path": "a.jsonl", "fields": {"input": "{{ 'yes' if label else 'no' }}"}}
    assert samples(project, data, grading={"compat": "lm-eval"})[0].input == "yes"
    assert samples(project, data)[0].input == "no"
