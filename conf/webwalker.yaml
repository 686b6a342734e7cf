# yaml-language-server: $schema=../schemas/spec.schema.json
description: WebWalkerQA, 680 English and Chinese questions whose answers lie deep in a website.
template: judge
data:
  path: hf://datasets/callanwu/WebWalkerQA/data/main-00000-of-00001.jsonl
  fields: {input: question, ideal: answer}
needs_tools: true
rollouts: 3
judge: {model: qwen2.5-72b-instruct, prompt: equivalence}
group_by:
  info.type: info.type
  info.difficulty_level: info.difficulty_level
  type and difficulty: "{{ info.type }}, {{ info.difficulty_level }}"

demo:
  data: data/webwalker.jsonl
  model: embedded
  sampling: {max_tokens: 32}
  judge:
    model: embedded
    concurrency: 1 # so that the local server reads the prompt's instructions only once
    sampling: {max_tokens: 96}
    # Left to write freely, so small a judge seldom gives a verdict.
    field: verdict
    schema:
      type: object
      properties: {verdict: {type: string, enum: [Correct, Incorrect]}}
      required: [verdict]
      additionalProperties: false
