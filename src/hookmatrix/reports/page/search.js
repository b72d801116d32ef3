// The search: words in any of their forms, and the nearest matches when nothing has them all.

const MOST_WORDS = 30;
const ENDING = /(ations?|ions?|ings?|ies|ied|ers?|als?|ed|es|ly|[esy])$/;

/** What the forms of a word begin with: "compil" for compiled and compilation, "drop" for dropped. */
function stemOf(word) {
  const stem = word.replace(ENDING, "");
  if (stem.length < 3) return word;
  return stem.length > 3 ? stem.replace(/([a-z])\1$/, "$1") : stem;
}

/** A test for the word itself anywhere, or for one of its forms at the start of a word. */
function testFor(word) {
  if (!/^[a-z]+$/.test(word)) return (text) => text.includes(word);
  const pattern = new RegExp(`${word}|(?<![a-z])${stemOf(word)}`);
  return (text) => pattern.test(text);
}

/** Whether one added, lost or changed letter, or two that are swapped, make one word of the other. */
function isTypo(one, other) {
  if (Math.abs(one.length - other.length) > 1) return false;
  let start = 0;
  while (start < one.length && one[start] === other[start]) start += 1;
  const sameAfter = (skip, otherSkip) => one.slice(start + skip) === other.slice(start + otherSkip);
  const swapped = one[start] === other[start + 1] && one[start + 1] === other[start] && sameAfter(2, 2);
  return swapped || sameAfter(1, 1) || sameAfter(1, 0) || sameAfter(0, 1);
}

/** Like `testFor`, but a misspelt word matches too. */
function lenientTestFor(word) {
  const exact = testFor(word);
  if (word.length < 4 || /\d/.test(word)) return exact;
  return (text) => exact(text) || text.split(/[^a-z]+/).some((other) => isTypo(word, other));
}

/** For each item, how many of the tests its own text and the texts that it shares with others pass between them. */
function scores(items, ownText, sharedTexts, tests) {
  const bitsOf = (text) => tests.reduce((bits, test, at) => bits | (test(text) << at), 0);
  const known = new Map();
  return items.map((item) => {
    let bits = bitsOf(ownText(item));
    for (const text of sharedTexts(item)) {
      if (!known.has(text)) known.set(text, bitsOf(text));
      bits |= known.get(text);
    }
    return tests.reduce((count, _, at) => count + ((bits >> at) & 1), 0);
  });
}

/** The items that have every word of the query. If there are none, `near` is set, and they are those with the most. */
function search(query, items, ownText, sharedTexts) {
  // An issue is written #123, but its link has no such sign.
  const words = query.toLowerCase().replace(/#(?=\d)/g, " ").split(/\s+/).filter(Boolean).slice(0, MOST_WORDS);
  if (!words.length) return { found: items, near: false };
  const exact = scores(items, ownText, sharedTexts, words.map(testFor));
  if (exact.includes(words.length)) return { found: items.filter((_, at) => exact[at] === words.length), near: false };
  const lenient = scores(items, ownText, sharedTexts, words.map(lenientTestFor));
  const best = lenient.reduce((most, score) => Math.max(most, score), 0);
  return { found: items.filter((_, at) => best && lenient[at] === best), near: best > 0 };
}

/** The searchable text of an object, made once. */
function textOf(owner, parts) {
  owner.text ??= joined(parts(), " ").toLowerCase();
  return owner.text;
}

const rowText = (row) => textOf(row, () => [row.key, row.topic, row.summary]);
const columnText = (column) => textOf(column, () => [column.cell.id, column.mode]);
const causeText = (cause) => textOf(cause, () => [cause.name, cause.summary, cause.link, cause.workaround]);
const verdictText = (verdict) =>
  textOf(verdict, () => [verdict.reason, verdict.link, verdict.missing, verdict.cause && causeText(verdict.cause)]);
