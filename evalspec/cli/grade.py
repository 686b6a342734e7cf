import argparse

from evalspec.cli import Exit
from evalspec.cli.arguments import add_shared, split_overrides
from evalspec.cli.run import carry_out, flags_of
from evalspec.compiler import compile_spec
from evalspec.support.terminal import stdout_kept_clear

EXAMPLES = """\
  evalspec grade gaia iter1.jsonl iter2.jsonl iter3.jsonl judge=default-judge
  evalspec grade my.yaml answers.csv data.fields.prediction=reply model=my-model"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="a spec file, or the name of a shipped one")
    parser.add_argument(
        "words", nargs="+", metavar="FILE", help="one file of answers per rollout, then key=value overrides"
    )
    add_shared(parser, "--reuse", "--min", "--json")
    parser.set_defaults(fresh=False)


def main(args: argparse.Namespace) -> Exit:
    files, overrides = split_overrides(args.words, "file of answers")
    with stdout_kept_clear():
        plan = compile_spec(args.spec, overrides, files)
    return carry_out(plan, args, flags_of(args))
