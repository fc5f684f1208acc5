// The reader's work, which is kept in the browser's history. So a reload, Back and Forward all restore it, even with a
// mistake in the text or a template that no link may hold.
import { part } from "./elements.js";
import { fragmentOf } from "./link.js";

const SAVE_EVERY_MS = 350; // browsers limit how often the history may change

export const work = {
  files: [], // each one's name, and its bytes in Base64
  edits: [], // the controls' new values that are not yet in the text, each after its path
  chosen: "", // function
  pinned: null, // the source of the run to compare with, its text for a link, and whether it was pinned `byPlan`
  undoable: false, // whether the entry before this one in the history is the lab's too
};

let shareable = null; // the scenario's text for a link, as of the last time that it had no mistake
let saveTimer = null;
let unsaved = false;

/** What a run and its verdict are made from. */
export const source = () => ({ toml: part("toml").value, seed: part("seed").value, p99: part("p99").value, files: work.files });

export const isSame = (one, other) => ["toml", "seed", "p99", "files"].every((key) => one[key] === other?.[key]);

export const link = () => (shareable === null ? null : fragmentOf(shareable, { ...work, ...source() }));

export function setWork({ toml, seed, p99 = "", edits = [], ...others }) {
  part("toml").value = toml;
  part("seed").value = seed;
  part("p99").value = p99;
  Object.assign(work, others, { edits: [...edits] });
  shareable = null;
}

function write() {
  unsaved = false;
  const address = shareable === null ? location.href : `#${link() ?? ""}`;
  history.replaceState({ lab: { ...work, ...source() } }, "", address);
}

/** Keep the work in the present entry of the history. The address follows it too, given its text for a link. */
export function save(textForLink = shareable) {
  shareable = textForLink;
  unsaved = true;
  if (saveTimer !== null) return;
  write();
  saveTimer = setTimeout(() => {
    saveTimer = null;
    if (unsaved) save();
  }, SAVE_EVERY_MS);
}

/** Leave the work as it is in one entry, and go on in a new one. Call it before each change that Undo should take back. */
export function checkpoint() {
  write();
  work.undoable = true;
  history.pushState({ lab: { ...work, ...source() } }, "");
}

/** The work to open with, if the page had any. A reload can overtake the last change to the history, so a copy serves it. */
export function keptWork() {
  const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
  try {
    return (isReload && JSON.parse(sessionStorage.getItem("lab"))) || history.state?.lab;
  } catch {
    return history.state?.lab; // the browser allows no storage
  }
}

addEventListener("beforeunload", () => unsaved && write());
addEventListener("pagehide", () => {
  sessionStorage.removeItem("lab"); // so that no older copy stays, if this one is too large
  sessionStorage.setItem("lab", JSON.stringify({ ...work, ...source() }));
});
