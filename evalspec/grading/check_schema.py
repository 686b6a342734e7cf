"""The check that an answer is JSON which a schema allows. No part of the schema is passed over in silence."""

import json
import math
import os
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NoReturn

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from evalspec.core.records import Answer, Grade, Sample
from evalspec.grading.check_formats import FORMATS
from evalspec.grading.eval import Eval
from evalspec.grading.setup import TemplateSetup
from evalspec.rules.structure import unfence
from evalspec.spec.layer import Place
from evalspec.spec.yamlfile import read_text
from evalspec.support.errors import EvalspecError, did_you_mean
from evalspec.support.templating import as_pattern

Schema = dict[str, Any]

# The keys under which the APIs of models hold a schema, and those that they have beside it.
_HOLDERS = ("response_format", "json_schema", "function", "schema", "parameters", "input_schema", "inputSchema")
_BESIDE = {"name", "description", "strict", "type", "title"}
# Keywords that only describe, or that another keyword reads.
_PASSIVE = (
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$comment", "$defs", "definitions"),
    *("title", "description", "default", "examples", "example", "deprecated", "readOnly", "writeOnly", "version"),
    *("contentEncoding", "contentMediaType", "discriminator", "propertyOrdering", "strict", "nullable"),
    *("then", "else", "minContains", "maxContains", "exclusiveMinimum", "exclusiveMaximum"),
)
_LONGEST_REASON = 500


class SchemaCheck(Eval):
    """`written` is the schema as it was given, and `shape` as it is applied."""

    shape: Schema

    needs_ideal = False

    def __init__(self, given: str | Schema, place: Place) -> None:
        self.written = given if isinstance(given, dict) else _read(given, place)
        self.shape = shape = json.loads(json.dumps(_unwrapped(self.written)))  # a copy to correct
        validator = validator_for(shape, default=Draft202012Validator)
        try:
            validator.check_schema(shape)
        except SchemaError as error:
            raise EvalspecError(
                f"{place.text}: the schema is not valid at {error.json_path}: {error.message}."
            ) from None
        formats = FormatChecker()
        for name, is_valid in FORMATS.items():
            formats.checks(name, raises=ValueError)(is_valid)
        parts = list(_parts(shape, shape.get("$schema", "")))
        keywords = [*validator.VALIDATORS, *_PASSIVE]
        mistakes = [mistake for part in parts for mistake in _mistakes(part, keywords, list(formats.checkers))]
        if mistakes := [*mistakes, *_broken_references(shape, parts)]:
            raise EvalspecError(*(f"{place.text}: the schema {mistake}" for mistake in mistakes))
        for part in parts:
            _spell_out(part)
        # By the standard, 42 has all the properties that such a schema requires.
        if shape.keys() & {"properties", "required"} and not shape.keys() & {"type", "anyOf", "oneOf"}:
            shape["type"] = "object"
        validator = extend(validator, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]
        # With a registry of its own, the validator fetches nothing.
        self._validator = validator(shape, registry=Registry(), format_checker=formats)

    def on_setup(self, setup: TemplateSetup) -> None:
        setup.blocks["schema"] = self.written

    def grade(self, sample: Sample, answer: Answer) -> Grade:
        try:
            value = json.loads(unfence(answer.text), parse_constant=_refuse)
        except (ValueError, RecursionError) as error:
            return Grade(answer.id, False, f"the answer is not JSON ({error})")
        if mistake := best_match(self._validator.iter_errors(value)):
            return Grade(answer.id, False, f"at {mistake.json_path}, {mistake.message}"[:_LONGEST_REASON])
        return Grade(answer.id, True)


def _read(name: str, place: Place) -> Schema:
    path = place.folder / os.path.expanduser(name)
    try:
        shape = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise EvalspecError(f"{path}: the schema is not JSON ({error}). Correct it.") from None
    if not isinstance(shape, dict):
        raise EvalspecError(f"{path}: the schema is no JSON object. Correct it.")
    return shape


def _unwrapped(shape: Schema) -> Schema:
    for holder in _HOLDERS:
        if isinstance(shape.get(holder), dict) and shape.keys() <= {holder, *_BESIDE}:
            return _unwrapped(shape[holder])
    return shape


def _parts(shape: Any, dialect: str) -> Iterator[Schema]:
    """The schema and all those within it, but not the names of properties or the values of an enum."""
    if isinstance(shape, dict):
        yield shape
        for inner in specification_with(dialect, default=DRAFT202012).subresources_of(shape):
            yield from _parts(inner, dialect)


def _mistakes(part: Schema, keywords: list[str], formats: list[str]) -> Iterator[str]:
    for key in part:
        if key not in keywords and not key.startswith("x-"):
            fix = did_you_mean(key, keywords, f"Move it under properties, or name it x-{key} if it is a note.")
            yield f'has the unknown keyword "{key}", which would check nothing. {fix}'
    if "format" in part and part["format"] not in formats:
        fix = did_you_mean(part["format"], formats, "Give a pattern in its place.")
        yield f'has the format "{part["format"]}", which cannot be checked. {fix}'


def _broken_references(shape: Schema, parts: list[Schema]) -> Iterator[str]:
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(shape))
    for target in (part["$ref"] for part in parts if "$ref" in part):
        try:
            resolver.lookup(target)
        except Unresolvable:
            yield f'refers to "{target}", which it does not hold. Put that part under its $defs.'


def _spell_out(part: Schema) -> None:
    """Says in the standard's terms what OpenAPI's `nullable` means, and what a single backslash in a pattern does."""
    if "pattern" in part:
        part["pattern"] = as_pattern(part["pattern"])
    if "patternProperties" in part:
        part["patternProperties"] = {as_pattern(key): inner for key, inner in part["patternProperties"].items()}
    if part.get("nullable") is True and isinstance(part.get("type"), str):
        part["type"] = [part["type"], "null"]


def _multiple_of(validator: Validator, step: float, value: Any, _: Schema) -> Iterator[ValidationError]:
    """In decimals, since as floats 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and (abs(value) == math.inf or Fraction(str(value)) % Fraction(str(step))):
        yield ValidationError(f"{value} is not a multiple of {step}")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no JSON number")
