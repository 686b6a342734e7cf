// Builds the page's elements. A string always becomes a text node, and is never read as HTML.

/** `name` is a tag with its classes, such as "p.caption". Children that are false, 0 or missing are skipped. */
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

/** A fold whose content is built when it is first opened. */
function fold(name, summary, build) {
  const made = element(name, element("summary", summary));
  made.addEventListener("toggle", () => made.append(element("div", build())), { once: true });
  return made;
}

const count = (number) => number.toLocaleString("en-US");

/** A text is a string, or else its start, the number of characters left out and its end. */
function textBlock(text) {
  const cut = () => [text[0], element("span.cut", `${count(text[1])} characters left out`), text[2]];
  const block = element("div.text", Array.isArray(text) ? cut() : text || element("span.muted", "(empty)"));
  block.dir = "auto";
  return block;
}

const startOf = (text) => (Array.isArray(text) ? text[0] : text);

const firstWords = (text, skipped = 0) => (skipped ? "…" : "") + startOf(text).slice(skipped, skipped + 300);

const letterOf = (data, position) => element(`span.letter.color-${position % 6}`, data.runs[position].letter);
