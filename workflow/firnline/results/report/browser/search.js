// An entry is found if it has every word that was typed, whole: `seed=1` does not find `seed=10`.

const SHORTEST_KEY = 4;

// `params.LR=1e-3` is the same word as `lr=0.001`. Long integers, such as seeds, stay exact.
function canonical(word) {
  const number = (text) => (/^[-+]?(\d*\.\d*|[\d.]+e[-+]?\d+)$/.test(text) ? `${+text}` : text);
  const plain = word.toLowerCase().replace(/^(params|variant)\./, "");
  return plain.split("=").map(number).join("=");
}

function typedWords(text) {
  const words = text
    .replace(/\s*=\s*/g, "=")
    .replace(/\brank (?=\d)/gi, "rank=")
    .split(/[\s,]+/)
    // A slash follows a name, as in nn/lr=0.01. After the equals sign it is part of a value.
    .flatMap((word) => word.split(/(?<!=.*)[/()]/));
  return words.filter(Boolean).map(canonical);
}

const namesOf = (entry) => typedWords(entry.name.split("/")[0]);

function wordsOf(entry) {
  if (entry.words) return entry.words;
  const settings = entry.settings.flatMap(([name, value]) => [
    `${name}=${value}`,
    `${name}=`,
    value,
  ]);
  const section = entry.key ? entry.place.split("/")[0] : "";
  entry.words = new Set([
    ...namesOf(entry),
    ...typedWords([entry.category, section, entry.key, entry.state, ...entry.tags].join(" ")),
    ...settings.map(canonical),
  ]);
  return entry.words;
}

// Only a word that no entry has whole is taken for the start of a name or of a key.
function finderOf(word) {
  const hasWord = (entry) => wordsOf(entry).has(word);
  if (entries.some(hasWord)) return hasWord;
  return (entry) =>
    namesOf(entry).some((name) => name.startsWith(word)) ||
    (word.length >= SHORTEST_KEY && entry.key.startsWith(word));
}

function search(text) {
  if (text.startsWith("re:")) {
    const pattern = new RegExp(text.slice(3));
    return entries.filter((entry) => pattern.test([titleOf(entry), ...entry.tags].join(", ")));
  }
  const typed = text.trim();
  const finders = typedWords(typed).map(finderOf);
  return entries.filter(
    (entry) =>
      entry.name === typed ||
      typed.endsWith(addressOf(entry)) ||
      finders.every((finds) => finds(entry)),
  );
}
