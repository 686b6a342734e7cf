# yaml-language-server: $schema=../schemas/spec.schema.json
description: Twenty easy questions, to see a first run with no key and no server.
template: includes
data: data/trivia.jsonl
grading: {ignore_case: true}
model: embedded
sampling: {max_tokens: 100}
group_by: topic
