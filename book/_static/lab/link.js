// Links to the lab. What follows the `#` is sent to no server. `lambdalab/lab/link.py` writes the chapters' links.

const MAX_CHARACTERS = 200_000;

/** The work that an address holds. Null if it holds none, as one that points to a place on the page. */
export function workIn(address) {
  const fragment = address.match(/#((?:.*&)?toml=.*)/s)?.[1];
  if (!fragment) return null;
  if (fragment.length > MAX_CHARACTERS) throw new Error("This link is too long. Ask for the scenario's file.");
  try {
    decodeURIComponent(fragment);
  } catch {
    throw new Error("This link is damaged. Copy the whole of it again.");
  }
  const given = new URLSearchParams(fragment);
  const source = (toml, seed) => ({ toml: given.get(toml), seed: given.get(seed) ?? "0", files: [] });
  const pinned = given.has("pinned") ? { ...source("pinned", "pinned_seed"), shareable: given.get("pinned") } : null;
  return { ...source("toml", "seed"), p99: given.get("p99") ?? "", chosen: given.get("function") ?? "", pinned };
}

/** What follows the `#` of a link to some work. It takes only the `shareable` texts, never a file. Null if too long. */
export function fragmentOf(shareable, { seed, p99, chosen, pinned }) {
  const parts = { toml: shareable, seed, ...(p99 && { p99 }), ...(chosen && { function: chosen }) };
  if (pinned) Object.assign(parts, { pinned: pinned.shareable, pinned_seed: pinned.seed });
  const fragment = Object.entries(parts).map(([key, text]) => `${key}=${encodeURIComponent(text)}`).join("&");
  return fragment.length > MAX_CHARACTERS ? null : fragment;
}
