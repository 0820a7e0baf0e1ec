// Two runs side by side, from the facts that comparing.py has put into the index.

const comparable = entries.filter((entry) => entry.facts);
const comparisonAddress = (a, b) => `#/compare?${new URLSearchParams({ a, b })}`;
const factsOf = ({ facts }) =>
  Object.fromEntries(Object.entries(facts).map(([part, at]) => [part, new Map(index.facts[at])]));
const namesIn = (first, second) => [...new Set([...first.keys(), ...second.keys()])];
const MOST_ROWS = 200;

// The last two, which may come from different searches.
let ticked = [];

// A box for each run of a list, and the button that compares those that are ticked.
function runPicker() {
  const boxes = new Map();
  const button = element("button", { type: "button" });
  button.onclick = () => {
    location.assign(comparisonAddress(...ticked.map((entry) => entry.place)));
    ticked = [];
  };
  function update() {
    for (const [entry, box] of boxes) box.checked = ticked.includes(entry);
    const [first, second] = ticked.map((entry) => entry.name);
    button.disabled = !second;
    if (second) button.textContent = `Compare ${first} with ${second}`;
    else
      button.textContent = first
        ? `Tick a run to compare with ${first}`
        : "Tick two runs to compare";
  }
  function tick(entry) {
    const box = element("input", { type: "checkbox", ariaLabel: `Compare ${entry.name}` });
    box.checked = ticked.includes(entry);
    box.onchange = () => {
      ticked = box.checked ? [...ticked, entry].slice(-2) : ticked.filter((own) => own !== entry);
      update();
    };
    boxes.set(entry, box);
    return box;
  }
  update();
  return { button, tick };
}

function comparePage(...places) {
  const pair = places.map((place) => comparable.find((entry) => entry.place === place));
  const options = [
    ["", "Choose a run"],
    ...comparable.map((entry) => [entry.place, titleOf(entry)]),
  ];
  const choose = (side) => (place) =>
    location.assign(comparisonAddress(...places.map((own, at) => (at === side ? place : own))));
  const choosers = ["A", "B"].map((name, at) =>
    chooser(name, options, pair[at]?.place ?? "", choose(at)),
  );
  const missing = places.filter((place, at) => place && !pair[at]);
  return [
    heading(1, "Compare two runs"),
    element("p", { className: "actions" }, choosers),
    missing.map((place) =>
      element("p", { className: "notice" }, `This report has no run ${place}.`),
    ),
    pair.every(Boolean) && sideBySide(pair),
  ];
}

function sideBySide(pair) {
  const names = pair.map((entry, at) => [`${"AB"[at]}: `, link(entry.name, addressOf(entry))]);
  const about = [
    [
      "own score",
      ...pair.map((entry) => (entry.score ? `${entry.metric} ${entry.score}` : "none")),
    ],
    ["state", ...pair.map((entry) => [...new Set([entry.state, ...entry.tags])].join(", "))],
    ["cost", ...pair.map((entry) => entry.cost || "not recorded")],
  ];
  const charts = sharedCharts(pair);
  return [
    table("sides", ["", ...names], about),
    charts.length && [heading(2, "Their winners over time"), chartPanel(charts)],
    comparedFacts(pair).map(([section, first, second]) => [
      heading(2, section),
      differences(pair, section, first, second),
    ]),
  ];
}

// Each run's rows under each heading. It leaves out what diff/comparison.py leaves out.
function comparedFacts(pair) {
  const [a, b] = pair.map(factsOf);
  // An input that only one has gets a single row, and not one for each of its settings.
  const lone = namesIn(a.inputs, b.inputs).filter((n) => a.inputs.has(n) !== b.inputs.has(n));
  const isBelowLone = (name) =>
    lone.some((input) => name.startsWith(`${input}.`) || name.startsWith(`${input}:`));
  // A file that one run has not read yet has no checksum, so its size and time decide.
  const isSameUnread = (name) =>
    (a.unhashed.has(name) || b.unhashed.has(name)) && a.stamps.get(name) === b.stamps.get(name);
  const rowsOf = (own, other) => {
    const data = [
      ...[...own.inputs].filter(([name]) => lone.includes(name)),
      ...own.data,
      ...[...own.files].filter(([name]) => !isSameUnread(name)),
      ...[...own.observed].filter(([name]) => other.observed.has(name)),
    ];
    const shared = (rows) => new Map([...rows].filter(([name]) => !isBelowLone(name)));
    return {
      Scores: own.scores,
      Settings: own.settings,
      Code: shared(own.code),
      Data: shared(data),
      Packages: own.packages.has("python") && other.packages.has("python") ? own.packages : null,
    };
  };
  const [first, second] = [rowsOf(a, b), rowsOf(b, a)];
  return Object.keys(first).map((section) => [section, first[section], second[section]]);
}

function differences(pair, section, first, second) {
  if (!first) return aside("They were not recorded for both runs.");
  const names = namesIn(first, second).sort();
  if (!names.length) return aside("Neither run has any.");
  const isEqual = (name) => first.get(name) === second.get(name);
  const [equal, unequal] = [names.filter(isEqual), names.filter((name) => !isEqual(name))];
  const row = (name) => [name, ...[first, second].map((facts) => facts.get(name) ?? aside("none"))];
  const rows = (some) => [
    table("sides", ["", "A", "B"], some.slice(0, MOST_ROWS).map(row)),
    some.length > MOST_ROWS && aside(`And ${(some.length - MOST_ROWS).toLocaleString("en")} more.`),
  ];
  return [
    unequal.length ? rows(unequal) : aside("No difference."),
    section === "Code" && unequal.length && codeDiff(pair),
    equal.length && folded(`${equal.length.toLocaleString("en")} equal`, rows(equal)),
  ];
}

function codeDiff(pair) {
  const lines = index.diffs[pair.map((entry) => entry.facts.code).join(" ")] ?? [];
  const classes = { "+": "added", "-": "removed" };
  const line = (text) => element("span", { className: classes[text[0]] ?? "" }, `${text}\n`);
  const keys = pair.map((entry) => entry.key).join(" ");
  return [
    lines.length && element("pre", {}, lines.map(line)),
    aside(`In the campaign's folder, \`firnline diff ${keys}\` shows every change.`),
  ];
}

// Those that both runs have, each with one line a run.
function sharedCharts(pair) {
  const pointsOf = ({ lines, winner }) => (lines.length === 1 ? lines[0].points : winner);
  const [first, second] = pair.map((entry) => {
    const place = storedPage(entry.files[0][1]).querySelector("[data-charts]");
    return place ? JSON.parse(place.dataset.charts) : [];
  });
  return first.flatMap((a) => {
    const b = second.find((chart) => chart.title === a.title);
    if (!b) return [];
    const lines = [
      { name: "A", points: pointsOf(a) },
      { name: "B", points: pointsOf(b) },
    ];
    return [{ ...a, lines, winner: [], is_thinned: a.is_thinned || b.is_thinned }];
  });
}
