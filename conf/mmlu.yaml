# yaml-language-server: $schema=../schemas/spec.schema.json
description: MMLU, 14,042 four-option questions in 57 subjects, with five examples from the same subject.
template: match
data:
  path: hf://datasets/cais/mmlu/all/test-00000-of-00001.parquet
  fields:
    input: |-
      {{ question }}

      A. {{ choices[0] }}
      B. {{ choices[1] }}
      C. {{ choices[2] }}
      D. {{ choices[3] }}
    ideal: "{{ 'ABCD'[answer] }}"
system: 'Choose the best of the four options. End your reply with "Answer: " and its letter.'
few_shot:
  count: 5
  data: hf://datasets/cais/mmlu/all/dev-00000-of-00001.parquet
  same: subject
  fields: {ideal: "Answer: {{ 'ABCD'[answer] }}"}
grading: {extract: choice, mode: exact}
group_by: subject

demo:
  data: data/mmlu/test.jsonl
  few_shot: {count: 2, data: data/mmlu/dev.jsonl}
  model: embedded
  sampling: {max_tokens: 32}
