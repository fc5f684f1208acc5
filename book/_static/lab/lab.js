// The lab's page. It passes the reader's changes to the package, and shows what comes back; it knows nothing of Lambda.
import { prepareAnswer, requestAnswer, withdrawAnswer } from "./answer.js";
import { finishTyping, isHalfTyped, resetControls, showControls } from "./controls.js";
import { element, part, sayNotOpened } from "./elements.js";
import { onFiles } from "./files.js";
import { holdStill } from "./holding.js";
import { workIn } from "./link.js";
import { offerWindow, showRun, showTimeline } from "./results.js";
import { Mistake, Simulator, Stopped } from "./simulator.js";
import { checkpoint, isSame, keptWork, link, save, setWork, source, work } from "./work.js";

const TYPING_PAUSE_MS = 350;
const NO_VERDICT = "There is no verdict until the scenario runs.";
const CORES_FOR_TWO_LOADS = 4; // with fewer, the first run would wait for the second worker to load

const lab = document.getElementById("lab");
const simulator = new Simulator("runner");
simulator.start();
if (navigator.hardwareConcurrency >= CORES_FOR_TWO_LOADS) prepareAnswer();
const { colours, examples } = await (await fetch(new URL("contents.json", import.meta.url))).json();

/** What the reader has asked for since the last pass of `serve`. */
const wanted = { files: null, run: false, timeline: false };
/** What is on the page. */
const shown = { checked: null, run: null, source: null, pinned: null, timeline: null, window: null };
let serving = false;
let simulating = false;
let pressedToStop = false;
let editing = null; // the field whose changes make up the latest step that Undo takes back
let typingTimer;

const isRunning = () => lab.dataset.state === "running";

function setState(state, message) {
  lab.dataset.state = state;
  if (message) part("status").textContent = message;
  part("progress").removeAttribute("value");
  part("run").textContent = isRunning() ? "Stop" : "Run";
  if (state !== "error") part("error").textContent = "";
}

function showError({ message }) {
  setState("error", shown.run ? "The results below are from before this change." : "Nothing was simulated.");
  part("error").textContent = message;
  part("examples").value = "";
  withdrawAnswer(NO_VERDICT, false);
}

/** Ask for a pass. A simulation that is under way is stopped. */
function request(changes) {
  Object.assign(wanted, changes);
  if (!serving) serve();
  else if (simulating && wanted.run) simulator.stop();
}

async function serve() {
  lab.ariaBusy = serving = true;
  while (wanted.run || wanted.timeline) {
    try {
      await (wanted.run ? run() : fetchTimeline());
    } catch (error) {
      if (!(error instanceof Stopped)) showError(error);
      else if (!wanted.run && isRunning()) stopped();
    }
  }
  lab.ariaBusy = serving = false;
}

function stopped() {
  setState("stopped", "Stopped.");
  withdrawAnswer(NO_VERDICT, false);
}

async function simulate(question, onProgress) {
  simulating = true;
  try {
    return await simulator.ask(question, onProgress);
  } finally {
    simulating = false;
  }
}

async function run() {
  Object.assign(wanted, { run: false, timeline: false });
  if (shown.checked) setState("running");
  else setState("loading", "Loading the simulator into your browser…");
  part("copy").disabled = true;
  if (wanted.files) await openFiles(wanted.files);
  if (work.edits.length) await applyEdits();
  const asked = source();
  const checked = await simulator.ask({ ask: "check", ...asked });
  prepareAnswer();
  if (wanted.run || !isSame(asked, source())) return;
  showScenario(checked);
  setState("running");
  const result = await simulate({ ask: "run", ...asked }, (share) => {
    part("status").textContent = "Simulating…";
    part("progress").value = Math.min(share, 0.99);
  });
  await runPinned();
  Object.assign(shown, { run: result, source: { ...asked, shareable: checked.shareable } });
  drawRun();
  part("status").textContent = result.said;
  if (wanted.run) return;
  setState("done");
  if (isSame(asked, source()) && !isHalfTyped()) requestAnswer(asked, applyPlan);
  wanted.timeline = true;
}

/** A file that cannot be read leaves the work as it was. */
async function openFiles(files) {
  wanted.files = null;
  try {
    const { toml } = await simulator.ask({ ask: "open", toml: source().toml, files });
    replaceWork({ ...source(), toml, files, chosen: "", pinned: null });
    wanted.run = wanted.files !== null; // this pass goes on to run it
    part("notice").textContent = `Opened ${files.map(([name]) => name).join(", ")}. It stays in this browser.`;
  } catch (error) {
    if (!(error instanceof Mistake)) throw error;
    sayNotOpened(error);
  }
}

async function applyEdits() {
  const [edits, before] = [work.edits, source()];
  const count = edits.length;
  const { toml, refusal } = await simulator.ask({ ask: "edit", ...before, edits });
  if (work.edits !== edits) return; // they were for a scenario that has since been replaced
  if (before.toml !== source().toml) return applyEdits(); // the reader typed in the text meanwhile
  edits.splice(0, count);
  part("toml").value = toml;
  save();
  if (refusal) throw new Mistake(refusal);
}

/** After a reload, or from a link, only the pinned run's source is known. */
async function runPinned() {
  const { pinned } = work;
  if (!pinned || shown.pinned) return;
  try {
    const result = await simulate({ ask: "run", toml: pinned.toml, seed: pinned.seed, files: pinned.files });
    if (work.pinned === pinned) shown.pinned = result;
  } catch (error) {
    if (!(error instanceof Mistake)) throw error;
    part("notice").textContent = `The pinned run was left out: ${error.message}`;
    work.pinned = null;
  }
}

async function fetchTimeline() {
  wanted.timeline = false;
  const name = part("function").value;
  const window = lab.dataset.state === "done" && offerWindow(shown.run, name, shown.window);
  if (!window) return;
  const { toml, seed, files } = shown.source;
  shown.timeline = await simulate({ ask: "timeline", toml, seed, files, name, ...window });
  showTimeline(shown.timeline, colours);
}

function showScenario(checked) {
  shown.checked = checked;
  const list = part("function");
  list.replaceChildren(...checked.functions.map(([name]) => new Option(name, name, false, name === work.chosen)));
  part("choose").hidden = list.length < 2;
  part("warnings").replaceChildren(...checked.warnings.map((text) => element("li", {}, text)));
  drawControls();
  part("copy").disabled = false;
  const example = [...part("examples").options].find((option) => option.toml === source().toml);
  part("examples").value = example?.value ?? "";
  save(checked.shareable);
}

function drawControls() {
  const { first, functions, last } = shown.checked;
  const listeners = { onEdit, onType: withdrawAnswer };
  showControls(part("first"), first, listeners);
  showControls(part("controls"), [...new Map(functions).get(part("function").value), ...last], listeners);
}

/** A control has a new value. It is undefined if what was typed came to nothing. */
function onEdit({ path }, value) {
  if (value !== undefined) work.edits.push([path, value]);
  save();
  changed();
}

function changed() {
  clearTimeout(typingTimer);
  withdrawAnswer();
  request({ run: true });
}

function startUndoable() {
  checkpoint();
  part("undo").disabled = false;
  part("notice").textContent = ""; // it was about the work before this change
  editing = null;
}

/** A field is about to change the work. All that is typed in it, or one drag of a slider, is undone at once. */
function beginEdit({ target }) {
  if (target !== editing) startUndoable();
  editing = target.matches("select, [type=checkbox]") ? null : target;
}

function endEdit({ type, key, target }) {
  const isEnter = key === "Enter" && target.matches("input");
  if (type === "focusout" || isEnter || (type === "pointerdown" && target.type === "range")) editing = null;
}

function drawRun() {
  part("pin").textContent = work.pinned ? "Unpin" : "Pin this run";
  part("pin").disabled = !shown.run;
  if (shown.run) showRun(shown.run, shown.pinned, part("function").value, colours);
}

function redraw() {
  drawRun();
  if (shown.timeline) showTimeline(shown.timeline, colours);
}

/** Show other work, from the history, a link, an example or a file. */
function showWork(other, { keepFolds = false } = {}) {
  if (other.pinned !== work.pinned) shown.pinned = null;
  resetControls({ keepFolds });
  setWork(other);
  part("undo").disabled = !work.undoable;
  part("notice").textContent = "";
  shown.window = null;
  editing = null;
  save();
  changed();
}

function replaceWork(other) {
  startUndoable();
  showWork(other);
}

/** The work in the history comes first, since the address holds less of it. */
function followHistory({ isFirst }) {
  try {
    const other = (isFirst ? keptWork() : history.state?.lab) ?? workIn(location.href);
    if (other) showWork({ undoable: !isFirst, ...other }, { keepFolds: Boolean(history.state?.lab) });
    else if (isFirst) showWork(workIn(`#${examples[0][1][0][1]}`));
    else history.replaceState({ lab: { ...work, ...source() } }, ""); // the reader followed a link within the page
  } catch (error) {
    if (isFirst) showWork(workIn(`#${examples[0][1][0][1]}`));
    sayNotOpened(error);
  }
}

function undo() {
  const say = () => (part("notice").textContent = "Undone. To redo it, press your browser's Forward.");
  addEventListener("popstate", say, { once: true });
  history.back();
}

function applyPlan(toml) {
  startUndoable();
  [work.pinned, shown.pinned] = [{ ...shown.source, byPlan: true }, shown.run];
  part("toml").value = toml;
  save();
  changed();
}

function togglePin() {
  [work.pinned, shown.pinned] = work.pinned ? [null, null] : [shown.source, shown.run];
  save();
  drawRun();
}

async function copyLink() {
  const address = new URL(`#${link()}`, location.href).href;
  const copy = async () => navigator.clipboard.writeText(address);
  const copied = `The link is copied.${work.files.length ? " It has the scenario's settings, but not your file." : ""}`;
  part("notice").textContent = link()
    ? await copy().then(() => copied, () => "Copy the link from the address bar.")
    : "This scenario is too long for a link. Download the TOML instead.";
}

function download() {
  const href = URL.createObjectURL(new Blob([source().toml], { type: "application/toml" }));
  element("a", { href, download: "scenario.toml" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A click means what the button said as it was pressed: leaving a box starts a run before the click ends. */
function runOrStop({ detail: clicks }) {
  finishTyping(); // Safari leaves the focus in the box
  clearTimeout(typingTimer);
  if (!(clicks ? pressedToStop : isRunning())) return request({ run: true });
  Object.assign(wanted, { run: false, timeline: false });
  if (simulating) simulator.stop();
}

function moveWindow() {
  const span_s = Number(part("span").value);
  const tick = span_s / 10;
  shown.window = { start_s: Number((Math.floor(part("from").valueAsNumber / tick + 1e-6) * tick).toFixed(6)), span_s };
  request({ timeline: true });
}

for (const [label, group] of examples) {
  const options = group.map(([title, fragment]) => Object.assign(new Option(title, fragment), { toml: workIn(`#${fragment}`).toml }));
  part("examples").append(element("optgroup", { label }, ...options));
}
part("examples").onchange = () => {
  replaceWork({ ...workIn(`#${part("examples").value}`), pinned: work.pinned?.byPlan ? null : work.pinned });
};
for (const name of ["toml", "seed", "p99"]) part(name).addEventListener("beforeinput", beginEdit);
for (const name of ["first", "controls"]) part(name).addEventListener("input", beginEdit, { capture: true });
for (const type of ["focusout", "keydown", "pointerdown"]) lab.addEventListener(type, endEdit);
part("toml").oninput = part("seed").oninput = part("p99").oninput = () => {
  part("copy").disabled = true;
  save();
  withdrawAnswer();
  clearTimeout(typingTimer);
  typingTimer = setTimeout(changed, TYPING_PAUSE_MS);
};
part("function").onchange = () => {
  work.chosen = part("function").value;
  shown.window = null;
  save();
  drawControls();
  drawRun();
  request({ timeline: true });
};
part("from").oninput = part("span").onchange = moveWindow;
part("charts").addEventListener("pick-time", ({ detail }) => {
  part("from").value = detail;
  moveWindow();
});
part("run").addEventListener("pointerdown", () => (pressedToStop = isRunning()));
part("run").onclick = runOrStop;
part("pin").onclick = togglePin;
part("copy").onclick = copyLink;
part("download").onclick = download;
part("undo").onclick = undo;
onFiles((files) => request({ files, run: true }));
addEventListener("popstate", followHistory);
addEventListener("keydown", (event) => {
  const isTyping = editing && editing.type !== "range"; // the browser's own undo is then the one that is meant
  if (event.key !== "z" || !(event.ctrlKey || event.metaKey) || isTyping || !work.undoable) return;
  event.preventDefault();
  undo();
});
new MutationObserver(redraw).observe(document.documentElement, { attributeFilter: ["data-theme"] });
let width = lab.clientWidth;
new ResizeObserver(() => width !== (width = lab.clientWidth) && requestAnimationFrame(redraw)).observe(lab);
holdStill(lab.querySelector(".lab-settings"), [part("notice"), lab.querySelector(".lab-status"), part("warnings"), part("answer"), part("compared")]);

followHistory({ isFirst: true });
