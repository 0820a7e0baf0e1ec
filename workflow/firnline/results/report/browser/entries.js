// An entry is one page: those of Firnline's index, then what users' own rules marked with report().

function usersEntries() {
  const own = new Set(index.entries.flatMap((entry) => entry.files.map(([, path]) => path)));
  const titled = (path) => {
    const { labels, name } = results[path];
    return [Object.values(labels ?? {}).join(", ") || name, path];
  };
  return Object.entries(categories)
    .flatMap(([category, byName]) =>
      Object.entries(byName).map(([name, paths]) => ({
        category,
        name: name === "Other" ? category : name,
        place: `files/${category}/${name}`,
        files: paths.filter((path) => !own.has(path)).map(titled),
        isUsers: true,
      })),
    )
    .filter((entry) => entry.files.length);
}

const entries = [...index.entries, ...usersEntries()].map((entry) => ({
  key: "",
  tags: [],
  settings: [],
  ...entry,
}));
const byPlace = new Map(entries.map((entry) => [entry.place, entry]));
const entriesOf = (category) => entries.filter((entry) => entry.category === category);
const addressOf = ({ place }) => `#/${place.split("/").map(encodeURIComponent).join("/")}`;
const titleOf = ({ name, key }) => (key ? `${name} (${key})` : name);
const parsed = (html) => new DOMParser().parseFromString(html, "text/html").body;

// One of Firnline's own pages, in which Python has escaped users' text.
function storedPage(path) {
  const encoded = (index.pages[path] ?? results[path].data_uri).split(",").pop();
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  return parsed(new TextDecoder().decode(bytes));
}
