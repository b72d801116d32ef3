// The search: whole words in any of their forms, and the nearest matches when nothing has them all.
// It is the twin of search.py, which also gives it the vocabulary.

const MOST_TERMS = 30;
const { vocabulary } = overview;
const STEM = new RegExp(vocabulary.stem);
const knownStems = new Map();

function stemOf(word) {
  // "dropped" has left "dropp".
  if (!knownStems.has(word)) knownStems.set(word, word.match(STEM)?.[1].replace(/(?<=..)([bgmnprt])\1$/, "$1") ?? word);
  return knownStems.get(word);
}

/** The stems of the words, each between spaces, so that `includes` finds whole words only. */
const stems = (text) => ` ${(text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).map(stemOf).join(" ")} `;

/** A term is a list of phrases, and is found if any of them is. The frameworks that the query names are one term. */
function termsOf(query) {
  let rest = stems(query);
  const frameworks = Object.entries(vocabulary.frameworks)
    .filter(([, phrases]) => phrases.some((phrase) => rest.includes(phrase)))
    .map(([name]) => stems(name));
  const terms = frameworks.length ? [frameworks] : [];
  for (const [phrase, synonyms] of Object.entries(vocabulary.synonyms)) {
    if (!rest.includes(phrase)) continue;
    rest = rest.replaceAll(phrase, " ");
    terms.push(synonyms);
  }
  const names = Object.values(vocabulary.frameworks).flat();
  const others = [...new Set(rest.split(" "))].filter(Boolean).map((word) => ` ${word} `)
    .filter((word) => !names.includes(word));
  const telling = others.filter((word) => !vocabulary.ignored.includes(word));
  const words = telling.length || terms.length ? telling : others;
  return [...terms, ...words.map((word) => [word])].slice(0, MOST_TERMS);
}

const testFor = (term) => (text) => term.some((phrase) => text.includes(phrase));

/** Whether one added, lost or changed letter, or two that are swapped, make one word of the other. */
function isTypo(one, other) {
  if (Math.abs(one.length - other.length) > 1) return false;
  let start = 0;
  while (start < one.length && one[start] === other[start]) start += 1;
  const sameAfter = (skip, otherSkip) => one.slice(start + skip) === other.slice(start + otherSkip);
  const swapped = one[start] === other[start + 1] && one[start + 1] === other[start] && sameAfter(2, 2);
  return swapped || sameAfter(1, 1) || sameAfter(1, 0) || sameAfter(0, 1);
}

/** Like `testFor`, but the start of a word matches too, as while it is typed, and so does a misspelt word. */
function lenientTestFor(term) {
  if (term.length > 1) return testFor(term);
  const word = term[0].trim();
  const mayBeMisspelt = word.length >= 4 && !/\d/.test(word);
  return (text) => text.includes(` ${word}`) || (mayBeMisspelt && text.split(" ").some((other) => isTypo(word, other)));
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

/**
 * The items that have every term of the query. If there are none, `near` is set, and they are those with the most.
 * Those with the most terms in their own text come first.
 */
function search(query, items, ownText, sharedTexts) {
  const terms = termsOf(query);
  if (!terms.length) return { found: items, near: false };
  let tests = terms.map(testFor);
  let counts = scores(items, ownText, sharedTexts, tests);
  const near = !counts.includes(terms.length);
  if (near) {
    tests = terms.map(lenientTestFor);
    counts = scores(items, ownText, sharedTexts, tests);
  }
  const best = counts.reduce((most, count) => Math.max(most, count), 1);
  const matches = items.filter((_, at) => counts[at] === best);
  const ranks = scores(matches, ownText, () => [], tests);
  const found = [...matches.keys()].sort((a, b) => ranks[b] - ranks[a]).map((at) => matches[at]);
  return { found, near: near && found.length > 0 };
}

/** The searchable text of an object, made once. */
function textOf(owner, parts) {
  owner.text ??= stems(joined(parts(), " "));
  return owner.text;
}

// A parameter such as [forward] stands for a forward hook.
const rowText = (row) => textOf(row, () => [row.key.replace(/]$/, " hook"), row.topic, row.summary]);
const columnText = (column) => textOf(column, () => [column.cell.id, column.mode, column.cell.apis[column.mode]]);
const causeText = (cause) => textOf(cause, () => [cause.framework, cause.name, cause.summary]);
const causeDetailText = (cause) => (cause.detailText ??= stems(joined([cause.link, cause.workaround, cause.library])));

function verdictText(verdict) {
  const { reason, link, missing, cause } = verdict;
  verdict.text ??= stems(joined([reason, link, missing])) + (cause ? causeText(cause) + causeDetailText(cause) : "");
  return verdict.text;
}
