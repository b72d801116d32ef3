// Elements and words. The scripts are joined into one module, and all text enters the page as text nodes.

const byId = (id) => document.getElementById(id);

/** `tag` may carry classes, as in "td.square". A plain object among the parts sets attributes. */
function make(tag, ...parts) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  for (const part of parts.flat(Infinity)) {
    if (!part) continue;
    if (part instanceof Node || typeof part === "string") element.append(part);
    else for (const [key, value] of Object.entries(part)) element.setAttribute(key, value);
  }
  return element;
}

function button(tag, action, ...parts) {
  const element = make(tag, ...parts);
  element.addEventListener("click", action);
  return element;
}

/** A bar of [class, size] parts. It only repeats figures that are given as text nearby. */
function bar(parts) {
  const pieces = parts.map(([name, size]) => {
    const piece = make(`i.${name}`);
    piece.style.flexGrow = size * 1000;
    return piece;
  });
  return make("span.bar", { "aria-hidden": true }, pieces);
}

/** A long name that folds between its words. */
const foldable = (name) => name.split(/(?<=_|::)(?=[^_])|(?=\[)/).map((part, index) => [index && make("wbr"), part]);

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const joined = (parts, separator = " · ") => parts.filter(Boolean).join(separator);
const firstLine = (text) => (text ?? "").trimStart().slice(0, 300).split("\n")[0];

/** The twin of `quote` in commands.py. */
function shellWord(word) {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word;
  if (!/(?! )[\p{C}\p{Z}]/u.test(word)) return `'${word.replaceAll("'", `'"'"'`)}'`;
  const bytes = Array.from(new TextEncoder().encode(word), (byte) => {
    const character = String.fromCharCode(byte);
    return /[\w @%+=:,./-]/.test(character) ? character : `\\x${byte.toString(16).padStart(2, "0")}`;
  });
  return `$'${bytes.join("")}'`;
}
