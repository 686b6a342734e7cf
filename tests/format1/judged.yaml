template: judge
data: sums.jsonl
system: Be brief.
few_shot: {count: 1, select: random}
rollouts: 2
group_by: kind
judge: {model: j, prompt: rubric.jinja}
