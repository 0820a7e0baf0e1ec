// Strings become text nodes here, so users' names and values are never read as HTML.

function element(name, attributes, ...children) {
  const made = Object.assign(document.createElement(name), attributes);
  for (const child of children.flat(Infinity)) {
    if (child) made.append(child);
  }
  return made;
}

// A label or a path goes on to the next line between its parts, and not within a number.
function breakable(text) {
  return text.split(/(?<=[,/])(?=[A-Za-z])/).map((part) => [part, element("wbr")]);
}

const link = (text, href) => element("a", { href }, breakable(text));
const heading = (level, text) => element(`h${level}`, {}, breakable(text));
const aside = (...content) => element("p", { className: "aside" }, content);
const folded = (title, ...content) =>
  element("details", {}, element("summary", {}, title), content);

function table(className, header, rows) {
  const row = (kind, cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => element(kind, {}, cell)),
    );
  const body = rows.map((cells) => row("td", cells));
  const whole = element("table", { className }, row("th", header), body);
  return element("div", { className: "scrolls" }, whole);
}

// `options` are pairs of a value and its text.
function chooser(label, options, value, choose) {
  const items = options.map(([value, text]) => element("option", { value }, text));
  const select = element("select", { onchange: () => choose(select.value) }, items);
  select.value = value;
  return element("label", {}, label, select);
}
