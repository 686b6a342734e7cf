# yaml-language-server: $schema=../schemas/spec.schema.json
description: BrowseComp-ZH, 289 short facts that take long searching of the Chinese web to find.
defaults: [browsecomp-en]
data:
  path: https://raw.githubusercontent.com/PALIN2018/BrowseComp-ZH/main/data/browsecomp-zh-encrypted.xlsx
  decrypt: {columns: [Topic, Question, Answer]}
  fields: {input: Question, ideal: Answer}
system: |-
  请把最终回答写成三行：
  Explanation: 得出答案的依据
  Exact Answer: 只写答案，越短越好
  Confidence: 你认为答对的把握，0% 到 100%
judge:
  confidence: {method: ece}
group_by: Topic

demo:
  data: data/browsecomp-zh.xlsx
