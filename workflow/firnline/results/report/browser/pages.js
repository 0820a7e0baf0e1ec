// What each address shows.

function entryPage(entry) {
  const isPage = ([, path]) => !entry.isUsers && results[path].mime_type === "text/html";
  const page = element("article", {});
  for (const [, path] of entry.files.filter(isPage)) page.append(...storedPage(path).childNodes);
  const [title, ...later] = page.querySelectorAll("h1");
  for (const each of later) each.replaceWith(heading(2, each.textContent));
  if (!title) page.prepend(heading(1, entry.name));
  if (entry.key) title.after(actions(entry));

  for (const file of entry.files.filter((each) => !isPage(each))) {
    // The leaderboard's CSV would be hard to find below a thousand rows.
    const isOwnCsv = !entry.isUsers && file[1].endsWith(".csv");
    if (isOwnCsv) title.after(element("p", { className: "actions" }, download(file)));
    else (page.querySelector(".figures") ?? page).append(shownFile(entry, file));
  }
  for (const place of page.querySelectorAll("[data-charts]")) {
    place.append(chartPanel(JSON.parse(place.dataset.charts)));
  }
  return page;
}

function actions(entry) {
  const copy = element("button", { type: "button" }, "Copy link");
  copy.onclick = async () => {
    try {
      await navigator.clipboard.writeText(location.href);
      copy.textContent = "Copied";
    } catch {
      prompt("The address of this page", location.href);
    }
  };
  const compare = entry.facts && link("Compare with…", comparisonAddress(entry.place, ""));
  return element("p", { className: "actions" }, copy, compare);
}

function download([title, path]) {
  const { data_uri: href, filename } = results[path];
  return element("a", { href, download: filename }, `Download: ${title}`);
}

function shownFile(entry, [title, path]) {
  const { mime_type: type, data_uri: src, caption } = results[path];
  const figure = element("figure", {});
  if (entry.isUsers) {
    // Snakemake made the caption from the user's reStructuredText.
    figure.append(heading(2, title), element("div", { innerHTML: caption }));
  }
  if (type.startsWith("image/")) {
    const image = element("img", { src, alt: title, title: "Click to enlarge" });
    image.onclick = () => image.classList.toggle("enlarged");
    figure.append(element("div", { className: "scrolls" }, image));
  } else if (type === "text/html" || type === "application/pdf") {
    figure.append(element("iframe", { src, title }));
  }
  figure.append(element("figcaption", {}, download([title, path])));
  return figure;
}

function listPage(title, found) {
  const { button, tick } = runPicker();
  const isMixed = found.some((entry) => entry.category !== found[0].category);
  const about = (entry) => [isMixed && entry.category, entry.key, ...entry.tags].filter(Boolean);
  const metrics = [...new Set(found.map((entry) => entry.metric).filter(Boolean))];
  const score = (entry) => entry.score && [entry.score, metrics.length > 1 && aside(entry.metric)];
  const ifWide = (text) => element("span", { className: "if-wide" }, text);
  const columns = [
    ["", (entry) => entry.facts && tick(entry)],
    ["name", (entry) => [link(entry.name, addressOf(entry)), aside(about(entry).join(" · "))]],
    [`own ${metrics.length === 1 ? metrics[0] : "score"}`, score],
    [ifWide("CPU hours"), (entry) => entry.hours && ifWide(entry.hours)],
  ].filter(([, cell]) => found.some(cell));
  const rows = found.map((entry) => columns.map(([, cell]) => cell(entry)));
  const count = found.length ? `${found.length.toLocaleString("en")} found.` : "Nothing was found.";
  return [
    heading(1, title),
    aside(count),
    found.some((entry) => entry.facts) && element("p", { className: "actions stays" }, button),
    rows.length &&
      table(
        "list",
        columns.map(([name]) => name),
        rows,
      ),
  ];
}

function searchPage(text) {
  try {
    return listPage("Search", search(text));
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return [heading(1, "Search"), aside(error.message)];
  }
}

// What Snakemake knows: the rules, the times of their jobs, and the licences of this page's code.
function workflowPage() {
  const charts = ["The rules", "Their jobs' run times", "When their jobs ended"].map(
    (title, at) => {
      const place = element("div", { className: "fitted" });
      vegaEmbed(place, workflowCharts[at], EMBEDDING);
      return [heading(2, title), place];
    },
  );
  const licences = Object.entries(packages).map(([name, { license }]) =>
    folded(name, element("pre", {}, license)),
  );
  return [heading(1, "Workflow"), charts, folded("Licences of Snakemake's libraries", licences)];
}

// The first page ends with the DAG of the campaign's page.
function graphFigure() {
  const campaign = byPlace.get("campaign");
  const graph = campaign.files.find(([title]) => title === "DAG");
  return [heading(2, "The DAG"), shownFile(campaign, graph)];
}

// From --report-metadata. Snakemake has turned each text into a document.
function metadataTable() {
  const cell = (value) =>
    element(
      "div",
      { className: "flows" },
      value.whole ? parsed(value.whole).textContent : `${value}`,
    );
  const rows = Object.entries(metadata).map(([name, value]) => [name, [value].flat().map(cell)]);
  return rows.length && [heading(2, "Metadata"), table("", [], rows)];
}
