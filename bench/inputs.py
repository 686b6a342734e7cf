"""The CPU time of `validate` on inputs just inside the limits, against a spec of one row."""

import json
import sys
import tempfile
from pathlib import Path

from command import cost_of

from evalspec.support import limits

MOST_SECONDS = 5
MATCH = "template: match\ndata: data.jsonl\n"
ROW = '{"input": "q", "ideal": "a"}\n'


def inputs() -> dict[str, tuple[str, str, str]]:
    """Each with its spec, and the name and text of its data, which has one row."""
    values, cells = range(limits.SPEC_VALUES - 20), range(limits.ROW_CELLS - 2)
    lines = "x\n" * (limits.ROW_LINES - 1)
    ideals = json.dumps({"input": "q", "ideal": [f"answer {n}" for n in range(limits.IDEALS)]})

    def spec(text: str) -> tuple[str, str, str]:
        return MATCH + text, "data.jsonl", ROW

    def data(name: str, text: str) -> tuple[str, str, str]:
        return f"template: match\ndata: {name}\n", name, text

    return {
        "one row": spec(""),
        "a spec's values, in a list": spec("sampling:\n  stop:\n" + "".join(f"    - s{n}\n" for n in values)),
        "a spec's values, as keys": spec("sampling:\n  extra:\n" + "".join(f"    k{n}: {n}\n" for n in values)),
        "references": spec(
            "sampling:\n  extra:\n" + "".join(f"    k{n}: ${{seed}}\n" for n in range(limits.SPEC_REFERENCES))
        ),
        "a reference among many values": spec(f"name: n${{seed}}\nsampling: {{extra: {{k: {list(values)}}}}}\n"),
        "the lines of a TSV cell": data("data.tsv", f'input\tideal\n"{lines}"\ta\n'),
        "the lines of a CSV cell": data("data.csv", f'input,ideal\n"{lines}",a\n'),
        "the cells of a row": data(
            "data.csv", "input,ideal" + "".join(f",c{n}" for n in cells) + "\nq,a" + ",x" * len(cells)
        ),
        "empty rows": data("data.csv", "input,ideal\nq,a\n" + ",\n" * 1_048_574),
        "empty lines": data("data.jsonl", ROW + "\n" * 1_048_575),
        "a row's ideals": data("data.jsonl", ideals),
    }


def main() -> None:
    seconds = {}
    for name, (spec, file, text) in inputs().items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "spec.yaml").write_text(spec, encoding="utf-8")
            Path(folder, file).write_text(text, encoding="utf-8")
            seconds[name], _, printed = cost_of(folder, "validate", "spec.yaml")
        if "is valid: 1 sample" not in printed:
            sys.exit(f"{name}: the input was not read whole.")
        print(f"{name}: {seconds[name]:.1f} s, {seconds[name] / seconds['one row']:.1f}x", flush=True)
    sys.exit(max(seconds.values()) > MOST_SECONDS)


if __name__ == "__main__":
    main()
