// The sample browser's controls and its pages. Only one page of questions is in the document at a time.

const PAGE_SIZE = 25;
const MOST_GROUPS = 500;

/** Fills the menus and the filters, and hides those with nothing to choose. Returns the groups in menu order. */
function fillControls(form, data) {
  const { run, group } = form.elements;
  data.runs.forEach(({ letter, name, detail }, at) => run.add(new Option(`${letter}  ${name} ${detail}`, at)));
  run.hidden = data.runs.length < 2;

  const distinct = new Set(data.questions.flatMap((question) => question.groups.map((each) => JSON.stringify(each))));
  const groups = [...distinct].sort(new Intl.Collator("en", { numeric: true }).compare).map((each) => JSON.parse(each));
  group.hidden = !groups.length || groups.length > MOST_GROUPS;
  if (!group.hidden) groups.forEach((each, at) => group.add(new Option(each.join(": "), at)));

  search(data, { words: "" }).forEach((questions, at) => {
    if (!questions.length) return;
    const radio = Object.assign(element("input"), { type: "radio", name: "filter", value: at, checked: at === 0 });
    form.querySelector(".filters").append(element("label", radio, FILTERS[at][0], element("span.muted")));
  });
  return groups;
}

function startBrowser(section) {
  const source = section.querySelector("script");
  const data = JSON.parse(source.textContent);
  source.remove();
  const [form, list, pager] = ["form", ".list", ".pager"].map((selector) => section.querySelector(selector));
  const [previous, next] = pager.querySelectorAll("button");
  const groups = fillControls(form, data);
  const preamble = preambleLength(data);
  let questions = [];
  let timer;
  let start = 0;

  function showPage(first) {
    start = first;
    const shown = questions.slice(start, start + PAGE_SIZE);
    const letters = element("span.marks", data.runs.map((_, at) => element("span.mark", letterOf(data, at))));
    const head = element("div.head", element("span.id", "Id"), element("span.words", "Question"), letters);
    list.replaceChildren(head, ...shown.map((question) => questionLine(data, question, preamble)));
    pager.querySelector("span").textContent = shown.length
      ? `${count(start + 1)} to ${count(start + shown.length)} of ${count(questions.length)}`
      : "No question matches.";
    previous.disabled = start === 0;
    next.disabled = start + PAGE_SIZE >= questions.length;
  }

  function update() {
    clearTimeout(timer);
    const { words, run, group, filter } = Object.fromEntries(new FormData(form));
    const found = search(data, { words, run: run ? Number(run) : undefined, group: groups[group] });
    for (const radio of form.querySelectorAll("[type=radio]")) {
      radio.parentNode.lastChild.textContent = count(found[radio.value].length);
    }
    questions = found[filter];
    showPage(0);
  }

  form.addEventListener("input", (event) => {
    clearTimeout(timer);
    if (event.target.name === "words") timer = setTimeout(update, 120);
    else update();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    update();
  });
  for (const button of [previous, next]) {
    button.addEventListener("click", () => {
      showPage(start + PAGE_SIZE * button.value);
      list.querySelector("summary").focus();
    });
  }
  list.addEventListener("keydown", moveFocus);
  form.hidden = pager.hidden = false;
  update();
}

/** The arrow keys go from question to question, and Escape closes the one that has the focus. */
function moveFocus(event) {
  const question = event.target.closest(".question");
  if (!question) return;
  if (event.key === "Escape") {
    question.open = false;
    question.firstChild.focus();
  } else if (event.target === question.firstChild && !question.open) {
    const neighbour = { ArrowUp: question.previousSibling, ArrowDown: question.nextSibling }[event.key];
    if (!neighbour?.matches(".question")) return;
    event.preventDefault();
    neighbour.firstChild.focus();
  }
}

document.querySelectorAll(".samples").forEach(startBrowser);
