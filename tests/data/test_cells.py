"""What a cell means in a condition and in a field."""

import pytest

from evalspec.data.fields import Field, FileRow
from evalspec.support.errors import EvalspecError

ROW = {
    "skip": "FALSE",
    "keep": "True",
    "Zero": "0",
    "word": "No",
    "blank": "",
    "null": None,
    "level": "2",
    "nine": "9",
    "ten": "10",
    "half": "50%",
    "code": "007",
    "kind": " JSON",
    "tags": "a, XML",
    "listed": '["mathematics", "Art"]',
    "noted": "[1] see art",
    "large": "1,200",
    "typed": 2,
    "flag": False,
    "meta": {"skip": "no"},
    "text": "the cat sat sat",
}


def where(source, key="data.where"):
    return bool(Field(key, "{{ " + source + " }}")(FileRow(ROW, "a", 0)))


@pytest.mark.parametrize(
    "source",
    [
        "keep",
        "not skip",
        "not row.skip and not row['Skip'] and not row.get('skip')",
        "not (skip or zero or word or blank or null or meta.skip)",
        "not skip | trim | lower and not skip.strip() and not skip | default(true)",
        "false if skip else keep",
        "skip == false and skip is false and keep is true and skip == 0 and flag == 'FALSE'",
        "skip | string",
        "level == 2 and 2.0 == level and level is eq 2 and typed == '2' and typed == level",
        "level in [1, 2] and level not in (3, -4) and kind != 2",
        "1 < level < 3 and nine < ten and nine < '10'",
        "level * 2 == 4 and nine + ten == 19 and ten % 3 == 1 and [nine, ten] | max == 10",
        "(blank or ten) > 9",
        "'art' in listed and 'math' not in listed and 'art' in noted",
        "(blank or 'none') == 'none' and (skip or true)",
        "half == 0.5 and half | float < 1",
        "code == 7 and code != '7' and 'x' + code == 'x007' and '%s' % code == '007'",
        "kind == 'json' and kind in ['json', 'xml'] and 'xml' in tags.split(',')",
        "'json' in kind and kind.endswith('json') and not text.startswith('THE')",
        "kind | string != ' json' and 'CAT' not in text",
        "null == '' and blank == none and blank != 2 and 'a' not in null and blank not in text",
        "'ff' | int(base=16) == 255 and text[:level] == 'th'",
        "blank | int(0) == 0 and text | float(default=1) == 1",
        r"text | regex_search('\bcat\b') and not text | regex_search('\bat\b')",
        r"text | regex_search('(sat) \1') and text | regex_replace('(c)at', '\1ow') == 'the cow sat sat'",
    ],
)
def test_a_condition_reads_a_cell_as_it_is_meant(source):
    assert where(source)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("blank < 3", "a blank cell is no number"),
        ("null | int < 3", "a blank cell is no number"),
        ("text > 3", "is no plain number"),
        ("text * 2 == 4", "is no plain number"),
        ("large == 1200", "is no plain number"),
        ("large | float > 3", "is no plain number"),
        ("tags.split(',') | map('int') | sum", "is no plain number"),
        ("'nan' | float", "is no plain number"),
        ("not absent", "undefined"),
        ("row.position == 0", "has no attribute"),
    ],
)
def test_a_condition_does_not_guess(source, cause):
    with pytest.raises(ValueError, match=cause):
        where(source)


@pytest.mark.parametrize(
    "source", ["kind == 'xml' or 'csv'", "'a' and 'b' in text", "('a' or 'b') in text", "not (level == 1 or 3)"]
)
def test_a_comparison_that_is_not_written_in_full_is_refused(source):
    with pytest.raises(EvalspecError, match="alone is always true"):
        where(source)


def test_a_blank_in_a_checks_where_leaves_the_other_clauses_to_decide():
    assert where("blank > 1 or null | int < 1 or keep", "checks.0.where")
    assert not where("blank < 1 or blank | int or blank + 1 > 0", "checks.0.where")


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("{{ skip }} {{ code }} {{ half }}{{ kind }}", "FALSE 007 50% JSON"),
        ("Q{% if skip %} a{% elif zero %} b{% else %} c{% endif %}", "Q c"),
        ("{{ skip }}{{ ' a' if skip else '' }}", "FALSE"),
        ("{% set own = skip %}{{ 'a' if own else 'b' }}", "b"),
        ("{{ 'a' if level == 2 and kind == 'json' else 'b' }}", "a"),
        ("{{ 'a' if word == 'no' else 'b' if word == 'No' else 'c' }}", "b"),
        ("{{ 'JSON' if kind == 'json' else 'text' }}", "JSON"),
        ("{% if zero %}Hint: {{ row.zero }}{% endif %}", "Hint: 0"),
        ("{{ 'Hint: ' ~ word if word else '' }}", "Hint: No"),
        ("{{ word and 'Hint: ' + word }}", "Hint: No"),
        ("{{ zero or 'x' }} {{ word or ten }} {{ skip or text }} {{ blank or 'x' }}", "0 No FALSE x"),
        ("{{ skip or keep }} {{ skip and keep }} {{ not skip }}", "True FALSE True"),
        ("{{ keep or absent.key }} {{ skip or level > 1 }}", "True True"),
        ("{{ " + "blank or " * 30 + "ten }}", "10"),
        ("{% for item in [zero, word, blank] if item %}{{ item }}{% endfor %}", "0No"),
        ("{{ text + ' ' + level }}", "the cat sat sat 2"),
        ("{{ level * 2 }}", 4),
        ("{{- level -}}", "2"),
    ],
)
def test_a_field_writes_cells_as_they_stand_and_tests_them_as_they_are_meant(template, value):
    assert Field("data.fields.input", template)(ROW) == value


def test_a_field_does_not_guess_whether_two_numbers_are_added_or_joined():
    with pytest.raises(ValueError, match="could add these two cells or join them"):
        Field("data.fields.ideal", "{{ nine + ten }}")(ROW)


def test_a_plain_field_keeps_the_meaning_that_jinja_gives_it():
    template = "{{ 'a' if skip }} {{ level == 2 }} {{ kind == ' json' }} {{ nine + ten }} {{ text | int }}"
    assert Field("data.fields.input", template, plain=True)(ROW) == "a False False 910 0"
