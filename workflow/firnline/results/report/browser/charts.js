// Scores over time, from the charts of progress.py. Vega-Lite comes with Snakemake.

const EMBEDDING = { actions: false, renderer: "svg" };
const WINNER = "#d1192e";
const COLOURS = [
  "#0072b2",
  "#e69f00",
  "#009e73",
  "#cc79a7",
  "#56b4e9",
  "#8c564b",
  "#6b7280",
  "#7b52ab",
];
const MOST_DOTS = 600;
const STYLE = {
  font: "system-ui, sans-serif",
  view: { stroke: null },
  axis: { gridColor: "#eef0f2", labelFontSize: 12, titleFontSize: 12, titleFontWeight: 400 },
  legend: { labelFontSize: 12 },
};

// Each listens to the window's size until it is ended.
const liveCharts = new Set();

function clearCharts() {
  for (const chart of liveCharts) chart.finalize();
  liveCharts.clear();
}

function chartPanel(charts) {
  // Among many trials a few diverge. Of a single curve, the steep start would count as outliers.
  const scale = charts[0].lines.length > 2 ? "near" : "all";
  const chosen = { chart: "0", against: "x", scale, line: "" };
  const [controls, note] = [element("p", { className: "actions" }), aside()];
  const place = element("div", { className: "chart" });
  const choice = (label, name, options) =>
    options.length > 1 &&
    chooser(label, options, chosen[name], (value) => {
      chosen[name] = value;
      if (name === "chart") fillControls();
      draw();
    });

  function fillControls() {
    const { axis, lines } = charts[chosen.chart];
    const names = lineNames(lines);
    if (!names.includes(chosen.line)) chosen.line = "";
    const choices = [
      choice("Axis", "against", [
        ["x", axis],
        ["time", "time"],
      ]),
      choice("Scale", "scale", [
        ["near", "without outliers"],
        ["all", "everything"],
        ["log", "logarithmic"],
      ]),
      names.length > 2 && choice("Highlight", "line", [["", "none"], ...names.map((n) => [n, n])]),
    ];
    controls.replaceChildren(...choices.filter(Boolean));
  }

  async function draw() {
    const { spec, remarks } = chartSpec(charts[chosen.chart], chosen);
    note.textContent = remarks.join(" ");
    if (!place.isConnected) return;
    clearCharts();
    liveCharts.add(await vegaEmbed(place, spec, EMBEDDING));
  }

  fillControls();
  queueMicrotask(draw); // It takes its width from the page, which it is not yet part of.
  const which = choice(
    "Show",
    "chart",
    charts.map((chart, at) => [`${at}`, chart.title]),
  );
  return element("div", {}, element("p", { className: "actions" }, which), place, note, controls);
}

const lineNames = (lines) => [...new Set(lines.map((line) => line.name))].sort();

function timeUnit(seconds) {
  if (seconds > 3 * 3600) return ["hours", 3600];
  return seconds > 3 * 60 ? ["minutes", 60] : ["seconds", 1];
}

// The range of the winner and the middle half of all scores, and whatever lies close to that.
function nearRange(scores, winners) {
  const sorted = Float64Array.from(scores).sort();
  const quartiles = [0.25, 0.75].map((share) => sorted[Math.floor(share * sorted.length)]);
  const [low, high] = vega.extent([...quartiles, ...winners]);
  const reach = 1.5 * (high - low) || Infinity;
  return vega.extent(scores.filter((score) => score >= low - reach && score <= high + reach));
}

function chartSpec(chart, chosen) {
  const isLog = chosen.scale === "log";
  const longest = vega.extent(chart.lines.flatMap((line) => line.points.map((p) => p[2])))[1];
  const [unit, seconds] = timeUnit(longest);
  const rowsOf = (points, name, part) =>
    points.map(([x, y, time]) => ({
      name,
      part,
      x,
      y: isLog && y <= 0 ? null : y,
      time: time / seconds,
    }));
  const rows = chart.lines.flatMap((line, part) => rowsOf(line.points, line.name, part));
  const winner = rowsOf(chart.winner, "", 0);
  const scoresOf = (some) => some.map((row) => row.y).filter((y) => y !== null);
  const scores = scoresOf(rows);
  const names = lineNames(chart.lines);
  if (names.length > COLOURS.length) {
    // The colours repeat, so the trials that went furthest are the ones to get different ones.
    const ends = new Map(chart.lines.map((line) => [line.name, line.points.at(-1)?.[0]]));
    names.sort((a, b) => ends.get(b) - ends.get(a));
  }
  const hasWinner = winner.length > 0;

  const range = chosen.scale === "near" ? nearRange(scores, scoresOf(winner)) : vega.extent(scores);
  const hidden = rows.length - scores.filter((y) => y >= range[0] && y <= range[1]).length;
  const remarks = [
    hasWinner && "Red marks the winner and the checkpoints that it descends from.",
    hidden && `${hidden.toLocaleString("en")} point(s) are off the scale, or not finite.`,
    chart.is_thinned && "Long curves are thinned.",
  ];

  const isTime = chosen.against === "time";
  const xTitle = isTime ? `${unit} since the first call began` : chart.axis;
  const yScale = { type: isLog ? "log" : "linear", zero: false, nice: false, padding: 12 };
  if (range[0] < range[1]) yScale.domain = range;
  const isCounted = !isTime && chart.axis === "generation";
  const legend = { title: null, orient: "top", columns: innerWidth > 800 ? 8 : 4, labelLimit: 320 };
  const ofLines = {
    color: {
      field: "name",
      type: "nominal",
      scale: { domain: names, range: COLOURS },
      legend: names.length > 1 && names.length <= COLOURS.length ? legend : null,
    },
    opacity: { condition: { test: "!shown || datum.name === shown", value: 1 }, value: 0.12 },
  };
  const tooltip = [
    { field: "name", title: "line" },
    { field: "x", title: chart.axis },
    { field: "y", title: "value" },
  ];
  const band = { type: "line", strokeWidth: 9, strokeCap: "round", strokeJoin: "round" };
  const winnersMark = winner.length > 1 ? band : { type: "circle", size: 400 };
  const spec = {
    width: "container",
    height: 340,
    autosize: { type: "fit-x", contains: "padding" },
    config: STYLE,
    params: [{ name: "shown", value: chosen.line }],
    data: { values: rows },
    encoding: {
      x: {
        field: chosen.against,
        type: "quantitative",
        scale: { zero: false, nice: false, padding: 10 },
        axis: { title: xTitle, ...(isCounted && { tickMinStep: 1, format: "d" }) },
      },
      y: {
        field: "y",
        type: "quantitative",
        scale: yScale,
        axis: { title: chart.metric, format: "~g", titleLimit: 320 },
      },
    },
    layer: [
      hasWinner && {
        data: { values: winner },
        mark: { ...winnersMark, color: WINNER, opacity: 0.3, clip: true },
      },
      {
        mark: { type: "line", strokeWidth: 1.5, clip: true },
        encoding: { ...ofLines, detail: { field: "part" } },
      },
      {
        mark: { type: "circle", size: rows.length > MOST_DOTS ? 6 : 30, clip: true, aria: false },
        encoding: { ...ofLines, tooltip },
      },
    ].filter(Boolean),
  };
  return { spec, remarks: remarks.filter(Boolean) };
}
