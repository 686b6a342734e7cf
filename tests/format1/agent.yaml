template: match
data: sums.jsonl
limit: 2
concurrency: 1
agent: {tools: [read_file]}
