// The search page. Sections are ranked, and each is shown by the passage that is closest to the query.
const MOST_RESULTS = 30;
const EXCERPT_LENGTH = 260;
const QUOTATION_TERMS = 3; // so many terms in a row show that a passage quotes a part of a pasted message
const SPELLED_OUT = { dlq: "dead-letter queue", oom: "out of memory", esm: "event source mapping" };

// A number is one word, so that 1,504 and 0.504 do not pass for the status 504.
const WORD = /(\d+(?:[.,]\d+)+|[\p{L}\p{N}]+)/gu;
const words = (text) => text.match(WORD) ?? [];
const stem = (word) => word.toLowerCase().replace(/((?<=\p{L}{6})(ents?|ency|encies)|(?<=\p{L}{3})(ing|ed|es|s|e))$/u, "");
// VisibilityTimeout, visibility_timeout and "visibility timeouts" all have the same terms.
const parts = (word) => word.split(/(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/u);
const terms = (text) => words(text).flatMap(parts).map(stem);
const wholeAndParts = (text) => words(text).flatMap((word) => [...new Set([word, ...parts(word)])]);
const plain = (text) => ` ${words(text).join(" ").toLowerCase()} `;
const pairs = (list) => list.slice(1).map((term, place) => `${list[place]} ${term}`);
const passageOf = (anchor, text) => ({ anchor, text, plain: plain(text), pairs: pairs(terms(text)) });

const sections = SECTIONS.map((section, id) => ({
  ...section,
  id,
  text: section.passages.map(([, text]) => text).join(" "),
  passages: section.passages.map(([anchor, text]) => passageOf(anchor, text)),
}));
const index = new MiniSearch({ fields: ["title", "heading", "text"], tokenize: wholeAndParts, processTerm: stem });
index.addAll(sections);

function parse(typed) {
  const spelled = typed.replace(WORD, (word) => (Object.hasOwn(SPELLED_OUT, stem(word)) ? SPELLED_OUT[stem(word)] : word));
  const query = passageOf("", typed.trim());
  return {
    ...query,
    terms: terms(typed),
    spellings: [...new Set([typed, spelled])],
    inParts: words(typed).flatMap(parts).join(" "),
    pairs: new Set(query.pairs),
    status: /^ [45]\d\d $/.test(query.plain) && new RegExp(`(status|http|error|code)( \\w+){0,3}${query.plain}`),
  };
}

/** The most terms of the query that a passage has in a row. */
function longestRun(passage, query) {
  let longest = 1, run = 1;
  for (const pair of passage.pairs) {
    run = query.pairs.has(pair) ? run + 1 : 1;
    longest = Math.max(longest, run);
  }
  return longest;
}

function explains(passage, query) {
  if (query.status) return query.status.test(passage.plain);
  return [" (", " is "].some((next) => passage.text.toLowerCase().startsWith(query.text.toLowerCase() + next));
}

// The query as it was typed counts most, and then as much of its wording as possible.
function closeness(passage, query) {
  const asTyped = passage.plain.includes(query.plain) ? 5 : 1;
  const sharedPairs = new Set(passage.pairs.filter((pair) => query.pairs.has(pair))).size;
  return (1 + sharedPairs) ** 2 * asTyped * (explains(passage, query) ? 4 : 1);
}

// A chapter explains, and the reference lists. The glossary and the API are brief, and exercises and sources only mention.
function weight({ page, heading, passages }, query) {
  const isBrief = /\/(glossary|api)$/.test(page) || /^(Exercises|Sources)$/.test(heading);
  const kind = isBrief ? 0.3 : page.startsWith("notebooks/") ? 2.5 : 1;
  const isAboutIt = query.terms.every((term) => terms(page).includes(term));
  const closest = Math.max(...[passageOf("", heading), ...passages].map((passage) => closeness(passage, query)));
  return kind * (isAboutIt ? 8 : 1) * closest;
}

/** Sections with every word or a quotation. Failing those, with most of the words in a row, or with similar words. */
function find(query) {
  const search = (texts, combineWith, options) => index.search(
    { combineWith: "OR", queries: texts.map((text) => ({ queries: [text], combineWith })) },
    { tokenize: words, boost: { heading: 2, title: 0.5 }, ...options },
  );
  const withAll = new Set(search(query.spellings, "AND").map(({ id }) => id));
  const withAny = search([...new Set([...query.spellings, query.inParts])], "OR");
  const quotes = (id, length) => sections[id].passages.some((passage) => longestRun(passage, query) >= Math.max(length, 2));
  const isWord = (term) => !/\d/.test(term); // a similar number is another number
  let hits = withAny.filter(({ id }) => withAll.has(id) || quotes(id, Math.min(query.terms.length, QUOTATION_TERMS)));
  if (!hits.length) hits = withAny.filter(({ id }) => quotes(id, query.terms.length * 0.6));
  if (!hits.length) hits = search(query.spellings, "AND", { prefix: isWord, fuzzy: (term) => isWord(term) && 0.2 });
  const ranked = hits.map((hit) => ({ ...hit, score: hit.score * weight(sections[hit.id], query) }));
  return ranked.sort((one, other) => other.score - one.score);
}

function bestPassage({ passages }, found, query) {
  const score = (passage) => closeness(passage, query) * new Set(wholeAndParts(passage.text).map(stem).filter((term) => found.has(term))).size;
  return passages.reduce((best, passage) => (score(passage) > score(best) ? passage : best));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function excerpt(text, found, query) {
  const matches = (word) => found.has(stem(word)) || parts(word).every((part) => found.has(stem(part)));
  const asTyped = text.toLowerCase().indexOf(query.text.toLowerCase());
  const first = asTyped >= 0 ? asTyped : ([...text.matchAll(WORD)].find(([word]) => matches(word))?.index ?? 0);
  const start = first > EXCERPT_LENGTH / 2 ? text.lastIndexOf(" ", first - EXCERPT_LENGTH / 3) + 1 : 0;
  const end = start + EXCERPT_LENGTH;
  const shown = (start ? "…" : "") + text.slice(start, end) + (end < text.length ? "…" : "");
  return shown.split(WORD).map((word) => (matches(word) ? element("mark", {}, word) : word));
}

function show(typed) {
  const query = parse(typed);
  const hits = find(query);
  const items = hits.slice(0, MOST_RESULTS).map((hit) => {
    const section = sections[hit.id], found = new Set(hit.terms);
    const { anchor, text } = bestPassage(section, found, query);
    const name = [...new Set([section.title, section.heading])].join(" › ");
    const link = element("a", { href: `${section.page}.html#${anchor}` }, name);
    return element("li", {}, link, element("p", {}, ...excerpt(text, found, query)));
  });
  document.getElementById("ll-results").replaceChildren(...items);
  document.getElementById("ll-count").textContent = query.text && `Sections found: ${hits.length}`;
}

const box = document.querySelector(".ll-search input");
box.value = new URLSearchParams(location.search).get("q") ?? "";
box.addEventListener("input", () => {
  history.replaceState(null, "", `?${new URLSearchParams({ q: box.value })}`);
  show(box.value);
});
show(box.value);
