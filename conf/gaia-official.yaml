# yaml-language-server: $schema=../schemas/spec.schema.json
description: GAIA's 165 validation tasks, graded by the leaderboard's quasi-exact rule with no judge.
defaults: [gaia]
template: match
folder: gaia # so that it grades the same answers
grading: {extract: final_answer, mode: quasi_exact}
