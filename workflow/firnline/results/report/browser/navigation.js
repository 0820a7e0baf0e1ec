// The address after # says what is shown, so it can be sent, reloaded and gone back to.

const [main, menu, searchBox] = ["main", "nav", "#search"].map((s) => document.querySelector(s));
const reportTitle = document.title;
const firstPage = element("article", {}, [...main.childNodes], graphFigure(), metadataTable());

const FIRST_CATEGORIES = ["Leaderboard", "Grids", "Runs", "Compare", "Cost"];

function categoryAddress(category) {
  const own = entriesOf(category);
  if (own.length === 1) return addressOf(own[0]);
  return `#/list?${new URLSearchParams({ of: category })}`;
}

function menuItems() {
  const place = (category) => [...FIRST_CATEGORIES, category].indexOf(category);
  const items = [...new Set(entries.map((entry) => entry.category))].map((category) => ({
    name: category,
    address: categoryAddress(category),
  }));
  if (comparable.length > 1) items.push({ name: "Compare", address: "#/compare" });
  items.sort((a, b) => place(a.name) - place(b.name));
  return [
    { name: "Overview", address: "#/" },
    ...items,
    { name: "Workflow", address: "#/workflow" },
  ];
}

function fillMenu() {
  const item = (entry) => {
    const tags = entry.tags.length && element("small", {}, entry.tags.join(", "));
    return element("li", {}, element("a", { href: addressOf(entry) }, breakable(entry.name), tags));
  };
  const items = menuItems().map(({ name, address }) => {
    const own = entriesOf(name).filter((entry) => entry.key || entry.name !== name);
    const made = element("li", {}, link(name, address), element("ul", {}, own.map(item)));
    made.dataset.category = name;
    return made;
  });
  menu.append(element("ul", {}, items));
}

function markMenu(category, entry) {
  for (const item of menu.firstChild.children) {
    item.classList.toggle("open", item.dataset.category === category);
  }
  for (const each of menu.querySelectorAll("ul ul a")) {
    const isShown = entry && each.getAttribute("href") === addressOf(entry);
    each.ariaCurrent = isShown ? "page" : null;
    if (isShown) each.scrollIntoView({ block: "nearest" });
  }
}

function decoded(path) {
  try {
    return decodeURIComponent(path);
  } catch {
    return path; // An address that was cut short on its way.
  }
}

function pageAt(place, query) {
  const asked = (name) => query.get(name) ?? "";
  const entry = byPlace.get(place);
  if (entry) {
    return { title: entry.name, category: entry.category, entry, content: entryPage(entry) };
  }
  switch (place) {
    case "":
      return { category: "Overview", content: firstPage };
    case "list": {
      const category = asked("of");
      return { title: category, category, content: listPage(category, entriesOf(category)) };
    }
    case "search":
      return { title: `Search: ${asked("q")}`, content: searchPage(asked("q")) };
    case "compare":
      return {
        title: "Compare",
        category: "Compare",
        content: comparePage(asked("a"), asked("b")),
      };
    case "workflow":
      return { title: "Workflow", category: "Workflow", content: workflowPage() };
    default: {
      const why = `This report has no page ${place}. The link may be for another report.`;
      return { title: "Not found", content: [heading(1, "Not found"), aside(why)] };
    }
  }
}

function show() {
  // Any other fragment is an anchor within the text of a `report:` directive.
  const [, path = "", parameters] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const query = new URLSearchParams(parameters);
  clearCharts();
  const { title, category, entry, content } = pageAt(decoded(path), query);
  main.replaceChildren(element("div", {}, content));
  document.title = title ? `${title} · ${reportTitle}` : reportTitle;
  const typed = query.get("q") ?? "";
  if (searchBox.value !== typed) searchBox.value = typed;
  markMenu(category, entry);
}

// A whole search is one step of the history, however many letters it has.
searchBox.oninput = () => {
  const address = `#/search?${new URLSearchParams({ q: searchBox.value })}`;
  if (location.hash.startsWith("#/search")) location.replace(address);
  else location.assign(address);
};

searchBox.form.onsubmit = (event) => {
  event.preventDefault();
  show();
  const hits = main.querySelectorAll(".list a");
  if (hits.length === 1) hits[0].click();
};

// The browser restores the position after Back. A step that it has not seen starts at the top.
addEventListener("hashchange", () => {
  show();
  if (!history.state) {
    history.replaceState("seen", "");
    const anchor = document.getElementById(location.hash.slice(1));
    if (anchor) anchor.scrollIntoView();
    else scrollTo(0, 0);
  }
});

// The links that Snakemake defines for captions call these.
var app = {
  showCategory: (category) => location.assign(categoryAddress(decoded(category))),
  showResultInfo: (path) => {
    const has = ({ files }) => files.some(([, own]) => own === decoded(path));
    location.assign(addressOf(entries.find(has)));
  },
};
var show_panel = () => location.assign("#/workflow");

history.replaceState("seen", "");
fillMenu();
show();
