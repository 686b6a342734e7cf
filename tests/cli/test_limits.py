"""Input past a limit is refused, under a cap on memory and CPU time."""

import gzip
import re

import pytest
from aiohttp import web
from project import model, sums

from evalspec.compiler import compile_spec
from evalspec.data.formats import read_rows
from evalspec.support.errors import EvalspecError

resource = pytest.importorskip("resource")

BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)
REFERENCES = "sampling:\n  extra:\n    a0: xxxxxxxxxx\n" + "".join(
    f"    a{n}: '{f'${{sampling.extra.a{n - 1}}}' * 9}'\n" for n in range(1, 30)
)


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize(
    "text",
    [
        "# " + "x" * 1_000_000,
        "system: " + "[" * 100_000,
        "system: " + "[ {a: " * 100_000,
        "system:\n" + "".join(f"{' ' * n}- \n" for n in range(1, 1000)),
        "system: &a [*a]",
        BOMB,
        REFERENCES,
        "group_by: [" + "1," * 480_000 + "]",
        "name: &a.b x\ngroup_by: [" + "1," * 480_000 + "]",
    ],
    ids=["size", "brackets", "mixed-brackets", "indents", "cycle", "aliases", "references", "values", "yaml-1.2"],
)
@pytest.mark.slow
def test_an_outsize_spec_is_refused(project, text):
    spec = project.spec(sums(1), f"template: match\n{text}\n")
    assert "over the limit" in project("validate", spec, code=2, preexec_fn=capped).stderr


@pytest.mark.parametrize(
    ("row", "text", "limit"),
    [
        ({"ideal": ["a"] * 100_001}, "", "100,000 ideals"),
        ({}, "sampling:\n  extra:\n    a:\n" + "    - ${seed}\n" * 1001, "1,000 values with"),
    ],
    ids=["ideals", "references"],
)
def test_a_list_that_would_be_slow_is_refused(project, row, text, limit):
    spec = project.spec([sums(1)[0] | row], f"template: match\n{text}")
    with pytest.raises(EvalspecError, match=f"over the limit of {limit}"):
        compile_spec(project.path / spec, dry=True)


@pytest.mark.slow
def test_an_outsize_row_is_refused(project):
    (project.path / "big.jsonl.gz").write_bytes(gzip.compress(b"x" * 20_000_000, 1) * 100)
    done = project("validate", project.spec(sums(1)), "data=big.jsonl.gz", code=2, preexec_fn=capped)
    assert "big.jsonl.gz:1" in done.stderr and "limit" in done.stderr


@pytest.mark.parametrize(
    ("name", "start", "piece", "limit"),
    [
        ("lines.csv", b'input,ideal\nq,"', b"x\n", "lines"),
        ("lines.tsv", b'input\tideal\nq\t"', b"x\n", "lines"),
        ("commas.csv", b"input,ideal\nq,a", b",", "cells"),
        ("cells.csv", b'input,ideal\n"q",a', ",ж".encode(), "cells"),
    ],
)
@pytest.mark.slow
def test_a_row_of_too_many_lines_or_cells_is_refused(project, name, start, piece, limit):
    block = gzip.compress(piece * (1_000_000 // len(piece)), 1)
    (project.path / f"{name}.gz").write_bytes(gzip.compress(start) + block * (70 if limit == "lines" else 60))
    done = project("validate", project.spec(sums(1)), f"data={name}.gz", code=2, preexec_fn=capped)
    assert re.search(rf"gz:2: the row is over the limit of [\d,]+ {limit}", done.stderr)


def test_separators_inside_a_cell_are_not_counted_as_cells(project):
    project.write("a.csv", 'input,ideal\n"' + ("x," * 150_000 + "\n") * 2 + '",a\n')
    assert [len(row["input"]) for _, row in read_rows(project.path / "a.csv", [], ["input"])] == [600_002]


def test_an_endless_reply_is_that_samples_error(project, serve):
    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(request.http)
        for _ in range(2000):
            await response.write(b" " * 1_000_000)
        return response

    done = project("run", project.spec(sums(1)), *model(serve(endless)), code=3, preexec_fn=capped)
    assert "over the limit" in done.stderr
