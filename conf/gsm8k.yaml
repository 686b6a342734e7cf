# yaml-language-server: $schema=../schemas/spec.schema.json
description: GSM8K, 1,319 school arithmetic word problems, with five worked examples.
template: match
data:
  path: hf://datasets/openai/gsm8k/main/test-00000-of-00001.parquet
  fields:
    input: question
    ideal: "{{ (answer | string).split('####')[-1].strip() }}"
system: Work through the problem step by step. On the last line write "####" and then the result, as a plain number.
few_shot:
  count: 5
  data: hf://datasets/openai/gsm8k/main/train-00000-of-00001.parquet
  fields: {ideal: answer} # the whole worked solution
grading: {extract: last_number, mode: number}

demo:
  data: data/gsm8k/test.jsonl
  few_shot: {data: data/gsm8k/train.jsonl}
  model: embedded
  sampling: {max_tokens: 160}
