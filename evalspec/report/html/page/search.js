// Decides which questions the list shows.

const isGraded = (rollout) => rollout.outcome === "right" || rollout.outcome === "wrong";
const hasFailed = (rollout) => rollout.outcome === "error" || rollout.outcome === "ungraded";

/** The share of graded rollouts that are right. It is NaN if none is graded. */
const shareRight = (rollouts) => rollouts.filter((r) => r.outcome === "right").length / rollouts.filter(isGraded).length;

/** Each test gets the rollouts of the chosen runs, and those of all runs. */
const FILTERS = [
  ["All", () => true],
  ["Wrong", (chosen) => chosen.some((rollouts) => rollouts.some((rollout) => rollout.outcome === "wrong"))],
  ["Errors", (chosen) => chosen.some((rollouts) => rollouts.some(hasFailed))],
  ["Rollouts disagree", (chosen) => chosen.map(shareRight).some((share) => share > 0 && share < 1)],
  // As in evalspec compare: one run gets the question right at least once, and another never does.
  ["Runs disagree", (_, all) => all.some((one) => shareRight(one) > 0) && all.some((one) => shareRight(one) === 0)],
];

/** The words of a query, as patterns. Words in double quotes stay together. */
function patternsOf(query) {
  return [...query.matchAll(/"([^"]+)"|\S+/g)].map(
    ([word, phrase]) => new RegExp((phrase ?? word).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i"),
  );
}

/** Prompts are not searched: they repeat the question, and their instructions would match every sample. */
function mentions(data, question, chosen, pattern) {
  const holds = (text = "") => (Array.isArray(text) ? holds(text[0]) || holds(text[2]) : pattern.test(text));
  const inAnswers = (...numbers) => numbers.some((number) => number && holds(data.answers[number]));
  const inRollout = (rollout) =>
    holds(rollout.id) ||
    inAnswers(rollout.question, rollout.ideal, rollout.answer, rollout.extracted, rollout.reason) ||
    inAnswers(rollout.error, rollout.facts) ||
    holds(data.steps[rollout.thinking]) ||
    rollout.transcript?.some(([, number, tool]) => holds(tool) || holds(data.steps[number]));
  return (
    holds(question.id) ||
    inAnswers(question.question, question.ideal) ||
    question.groups.some(([, value]) => holds(value)) ||
    chosen.some((rollouts) => rollouts.some(inRollout))
  );
}

/** For each filter, the questions that pass it. `run` is a position, and `group` a column with its value. */
function search(data, { words, run, group }) {
  const patterns = patternsOf(words);
  const found = FILTERS.map(() => []);
  for (const question of data.questions) {
    const chosen = run === undefined ? question.runs : [question.runs[run]];
    if (!chosen.some((rollouts) => rollouts.length)) continue;
    if (group && !question.groups.some(([column, value]) => column === group[0] && value === group[1])) continue;
    if (!patterns.every((pattern) => mentions(data, question, chosen, pattern))) continue;
    FILTERS.forEach(([, passes], at) => passes(chosen, question.runs) && found[at].push(question));
  }
  return found;
}
