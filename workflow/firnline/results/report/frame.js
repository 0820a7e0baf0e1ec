// Changes to the page that Snakemake puts around the items. Its own search reads only file paths,
// merges the hits that have equal titles, and keeps its first hits whatever is asked next.
addEventListener("DOMContentLoaded", () => {
  const FIRST = ["Leaderboard", "Grids", "Runs"];
  const entries = Object.entries(categories).flatMap(([category, titles]) =>
    Object.entries(titles).map(([title, paths]) => ({ category, title, paths })),
  );
  const itemTitle = (path) => Object.values(results[path].labels ?? {}).join(" ");

  function open({ category, title, paths }) {
    const [first] = [...paths].sort((a, b) => itemTitle(a).localeCompare(itemTitle(b)));
    const show = () => new ToggleViewManager(app).handleSelectedResult(first);
    app.setState({ navbarMode: "subcategory", category, subcategory: title }, show);
  }

  // A title has lookalikes in place of these, which Snakemake would take for its own.
  const asInTitles = (text) =>
    text.replace(/[<>{}]/g, (c) => "\u2039\u203a\u2774\u2775"["<>{}".indexOf(c)]);

  // `params.lr=1e-3` is the same word as `lr=0.001`.
  const words = (text) =>
    text
      .toLowerCase()
      .replace(/\s*=\s*/g, "=")
      .split(/[\s,/()]+/)
      .filter(Boolean)
      .map((word) => word.replace(/^params\./, ""));
  const canonical = (word) => word.replace(/=(.+)$/, (all, v) => (isNaN(v) ? all : `=${+v}`));

  function search(term) {
    const all = ({ title, paths }) => [title, ...paths, ...paths.map(itemTitle)].join(" ");
    if (term.startsWith("re:")) {
      return entries.filter((entry) => new RegExp(term.slice(3)).test(all(entry)));
    }
    const wanted = words(asInTitles(term));
    // Whole words first, or `seed=1` would also find `seed=10`.
    const whole = entries.filter(({ title }) => {
      const own = words(title).map(canonical);
      return wanted.every((word) => own.includes(canonical(word)));
    });
    const partly = (entry) => wanted.every((word) => all(entry).toLowerCase().includes(word));
    return whole.length ? whole : entries.filter(partly);
  }

  SearchResults = class extends AbstractMenu {
    render() {
      let hits;
      try {
        hits = search(this.props.searchTerm ?? "");
      } catch (error) {
        return e("p", {}, error.message);
      }
      const item = (hit) =>
        this.getMenuItem(`${hit.category}: ${hit.title}`, "folder", () => open(hit));
      return hits.length ? e("ul", {}, hits.map(item)) : e("p", {}, "Nothing was found.");
    }
  };

  // In the order in which they were attached, which has the leaders first.
  Category.prototype.getSubcategoryMenuitems = function () {
    return entries
      .filter((entry) => entry.category === this.props.category)
      .map((entry) => this.getMenuItem(entry.title, "folder", () => open(entry)));
  };

  Menu.prototype.getCategoryMenumitems = function () {
    const place = (category) => FIRST.concat(category).indexOf(category);
    const names = Object.keys(categories).sort((a, b) => place(a) - place(b) || a.localeCompare(b));
    const items = names.map((category) => {
      const own = entries.filter((entry) => entry.category === category);
      const show = () => (own.length === 1 ? open(own[0]) : app.showCategory(category));
      return this.getMenuItem(category, "folder", show);
    });
    return [e(ListHeading, { key: "", text: "Results" }), ...items];
  };

  // A list of items reads its entry only once, so another entry needs another list.
  const renderContent = Navbar.prototype.renderContent;
  Navbar.prototype.renderContent = function () {
    const { category, subcategory } = app.state;
    return React.cloneElement(renderContent.call(this), { key: `${category}/${subcategory}` });
  };

  addEventListener("click", (event) => {
    const place = event.target.closest?.("a[data-opens]")?.dataset.opens;
    const entry = place && entries.find(({ paths }) => paths.some((p) => p.includes(place)));
    if (entry) {
      event.preventDefault();
      open(entry);
    }
  });

  if (app) app.forceUpdate();
});
