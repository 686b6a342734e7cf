// One question: its line in the list, and the runs side by side when it is opened.

const SIGNS = { right: "✓", wrong: "✗", error: "!", ungraded: "!", pending: "…" };

const LONG_PREAMBLE = 60;

/** How many characters of instructions all questions begin with. With those, every line would read the same. */
function preambleLength(data) {
  const [first, ...others] = new Set(data.questions.map((question) => startOf(data.answers[question.question])));
  let length = others.length ? first.length : 0;
  for (const other of others) {
    let same = 0;
    while (same < length && other[same] === first[same]) same++;
    length = same;
  }
  const wholeWords = first.slice(0, length).replace(/[A-Za-z0-9\ud800-\udbff]{1,40}$/, "").length;
  return wholeWords > LONG_PREAMBLE ? wholeWords : 0;
}

function questionLine(data, question, preamble) {
  const summary = [
    element("bdi.id", question.id),
    element("bdi.words", firstWords(data.answers[question.question], preamble)),
    element("span.marks", question.runs.map((rollouts, position) => mark(data.runs[position], rollouts))),
  ];
  return fold("details.question", summary, () => opened(data, question));
}

function mark(run, rollouts) {
  const outcomes = rollouts.map((rollout) => rollout.outcome);
  const graded = rollouts.filter(isGraded).length;
  const right = outcomes.filter((outcome) => outcome === "right").length;
  const failed = rollouts.some(hasFailed);
  const missing = failed ? "!" : graded < rollouts.length ? "…" : "";
  const kind = failed ? "error" : !graded ? "pending" : right === graded ? "right" : right ? "mixed" : "wrong";
  const sign = !graded ? "" : rollouts.length > 1 ? `${right}/${graded}` : SIGNS[kind];
  const made = element(`span.mark.${kind}`, sign + missing);
  made.setAttribute("role", "img");
  made.title = `${run.letter}, ${run.name}: ${outcomes.join(", ") || "not in this run"}`;
  return made;
}

const field = (label, text) => element("div.field", element("div.label", label), textBlock(text));

function opened(data, question) {
  return [
    field("Question", data.answers[question.question]),
    field("Ideal", data.answers[question.ideal]),
    element("div.groups", question.groups.map(([column, value]) => element("bdi", `${column}: ${value}`))),
    element("div.runs", question.runs.map((rollouts, at) => rollouts.length && runColumn(data, at, rollouts))),
  ];
}

function runColumn(data, position, rollouts) {
  const { name, detail } = data.runs[position];
  const title = element("span", element("bdi", name), detail && element("small", detail));
  const outcome = (rollout) => element(`span.outcome.${rollout.outcome}`, `${SIGNS[rollout.outcome]} ${rollout.outcome}`);
  if (rollouts.length === 1) {
    const heading = element("h3.run", letterOf(data, position), title, outcome(rollouts[0]));
    return element("div", heading, rolloutParts(data, rollouts[0]));
  }
  const folds = rollouts.map((rollout, at) => {
    const answer = element("bdi.muted", firstWords(data.answers[rollout.extracted ?? rollout.answer ?? 0]));
    return fold("details.rollout", [`Rollout ${at + 1}`, outcome(rollout), answer], () => rolloutParts(data, rollout));
  });
  folds[0].open = true;
  return element("div", element("h3.run", letterOf(data, position), title), folds);
}

function rolloutParts(data, rollout) {
  const optional = (label, number) => number && field(label, data.answers[number]);
  const steps = (title, list) =>
    list && fold("details.steps", `${title} (${count(list.length)})`, () => list.map((each) => step(data, each)));
  return [
    rollout.id && field("Id in this run", rollout.id),
    optional("Question in this run", rollout.question),
    optional("Ideal in this run", rollout.ideal),
    optional("Error", rollout.error),
    (rollout.answer || isGraded(rollout)) && field("Answer", data.answers[rollout.answer ?? 0]),
    optional("Graded as", rollout.extracted),
    optional("Grader's reasoning", rollout.reason),
    optional("Recorded values", rollout.values),
    rollout.facts && element("small", data.answers[rollout.facts]),
    steps("Prompt", rollout.prompt),
    rollout.thinking && fold("details.steps", "Thinking", () => textBlock(data.steps[rollout.thinking])),
    steps("Transcript", rollout.transcript),
  ];
}

function step(data, [kind, number, tool]) {
  const made = field([kind, tool && element("bdi", tool)], data.steps[number]);
  made.dataset.kind = kind;
  return made;
}
