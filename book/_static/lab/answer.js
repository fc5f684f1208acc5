// The verdict, the findings, the plan and the headroom. They are slow, so they have a worker of their own.
import { element, part, withCode } from "./elements.js";
import { Simulator, Stopped } from "./simulator.js";
import { isSame } from "./work.js";

const PAUSE_MS = 300; // the reader may not have finished
const MOST_UNFOLDED = 3;

const adviser = new Simulator("adviser");
let wanted = null; // what the answer must be about. Any other answer is dropped
let lastAsked = Promise.resolve();
let pauseTimer;

export const prepareAnswer = () => adviser.start();

/** Take the answer off the page, and stop any search. The panel keeps its height, so that the page holds still. */
export function withdrawAnswer(message = "Working out the verdict…", busy = true) {
  wanted = null;
  clearTimeout(pauseTimer);
  adviser.stop();
  part("answer").style.minHeight = `${part("answer").offsetHeight}px`;
  showVerdict(message, "", busy);
  part("advice").replaceChildren();
}

/** Work out the answer for a source. `apply` is given the scenario's text with the plan in it. */
export function requestAnswer(source, apply) {
  if (isSame(source, wanted?.source)) return;
  withdrawAnswer();
  const asked = (wanted = { source, apply });
  pauseTimer = setTimeout(() => (lastAsked = lastAsked.then(() => wanted === asked && findAnswer(asked))), PAUSE_MS);
}

async function findAnswer(asked) {
  try {
    const advice = await adviser.ask({ ask: "advise", ...asked.source });
    if (wanted !== asked) return;
    const headroom = element("p", { id: "lab-headroom" }, advice.copes === null ? "" : "Finding the headroom…");
    const forTarget = advice.for_target ? [paragraph(advice.for_target)] : [];
    showVerdict(advice.verdict, advice.copes && advice.has_caveat ? "partly" : String(advice.copes), true);
    part("advice").replaceChildren(...needsOf(advice), ...findingsOf(advice), ...planOf(advice, asked), headroom, ...forTarget, ...notesOf(advice));
    part("answer").style.minHeight = "";
    const { headline } = await adviser.ask({ ask: "headroom", ...asked.source });
    if (wanted !== asked) return;
    headroom.replaceChildren(...(headline ? [element("strong", {}, "Headroom. "), ...withCode(headline)] : []));
    part("answer").ariaBusy = false;
  } catch (error) {
    if (wanted === asked && !(error instanceof Stopped)) withdrawAnswer(`No verdict: ${error.message}`, false);
  }
}

function showVerdict(text, copes, busy) {
  part("verdict").textContent = text;
  part("answer").dataset.copes = copes;
  part("answer").ariaBusy = busy;
}

const paragraph = (text) => element("p", {}, ...withCode(text));
const list = (texts) => element("ul", {}, ...texts.map((text) => element("li", {}, ...withCode(text))));
const folded = (summary, ...content) => element("details", {}, element("summary", {}, ...summary), ...content);

function needsOf({ needs }) {
  if (!needs.length) return [];
  return [Object.assign(folded(["What is still unknown"], list(needs)), { open: needs.length <= MOST_UNFOLDED })];
}

function findingsOf({ findings }) {
  const shown = findings.map(({ level, title, paragraphs, chapter, chapter_title }) => {
    const link = element("a", { href: `../notebooks/${chapter}.html` }, chapter_title);
    const label = element("span", { className: `lab-level lab-${level}` }, level);
    return folded([label, " ", ...withCode(title)], ...paragraphs.map(paragraph), element("p", {}, "Chapter: ", link));
  });
  const others = shown.splice(2 * MOST_UNFOLDED);
  return others.length ? [...shown, folded([`More findings (${others.length})`], ...others)] : shown;
}

function planOf({ edits, effect, planned }, { source, apply }) {
  if (!planned) return effect ? [paragraph(effect)] : [];
  const words = element("div", {}, element("strong", {}, "The plan"), list(edits), paragraph(effect));
  if (planned === source.toml) return [words, paragraph("The scenario has this change. Make it in your template too, and open that again.")];
  const button = element("button", { type: "button", id: "lab-apply", onclick: () => apply(planned) }, "Apply the plan");
  return [element("div", { id: "lab-plan" }, words, button)];
}

const notesOf = ({ notes }) => (notes.length ? [Object.assign(folded(["Notes"], list(notes)), { id: "lab-notes" })] : []);
