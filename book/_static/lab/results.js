// Shows a run, beside the pinned one if there is one. Only the package's tables and picture are markup, and it escapes them.
import { drawCharts, drawTimeline } from "./charts.js";
import { element, part } from "./elements.js";

const ofFunction = (run, name) => new Map(run?.functions).get(name);

export function showRun(run, pinned, name, colours) {
  if (ofFunction(run, name) === undefined) name = run.functions[0][0]; // the controls are already those of the next run
  const own = ofFunction(run, name) ?? { headlines: [], charts: [], note: new Map(run.left_out).get(name) };
  // Two runs of one function each are worth comparing whatever their functions are called.
  const alone = run.functions.length === 1 && pinned?.functions.length === 1;
  const was = alone ? pinned.functions[0][1] : ofFunction(pinned, name);
  const compared = pinned ? [["Before (pinned)", pinned], ["Now", run]] : [];
  part("compared").replaceChildren(...compared.flatMap(([label, { said }]) => [element("dt", {}, label), element("dd", {}, said)]));
  part("headlines").replaceChildren(...own.headlines.map((one, index) => headline(one, was?.headlines[index])));
  part("headlines").dataset.name = run.functions.length > 1 ? name : "";
  part("note").textContent = own.note;
  part("marks").textContent = run.marks.length ? `Shaded: ${run.marks.map(({ label }) => label).join("; ")}.` : "";
  part("landing").hidden = !own.window;
  part("tables").hidden = !run.summary;
  part("json").textContent = run.json;
  part("summary").innerHTML = run.summary;
  part("pinned").hidden = !pinned;
  part("pinned").lastChild.innerHTML = pinned?.summary ?? "";
  part("tables").querySelectorAll("table").forEach(window.fitTable);
  const pinnedCharts = was ? [...was.charts, ...pinned.charts] : [];
  const look = { colours, marks: run.marks };
  drawCharts(part("charts"), [...own.charts, ...run.charts], pinnedCharts, look, run.picture ? [picture(run)] : []);
}

function picture(run) {
  const title = element("div", { className: "lab-title" }, "The application");
  return element("figure", { id: "lab-picture" }, title, element("div", { innerHTML: run.picture, tabIndex: 0 }));
}

function headline({ label, meaning, text, share }, was) {
  const value = element("dd", {}, element("strong", {}, text), " ", element("small", {}, share));
  const before = was ? [element("dd", { className: "lab-was" }, was.text === text ? "same as pinned" : `pinned: ${was.text}`)] : [];
  return element("div", { title: meaning }, element("dt", {}, label), value, ...before);
}

/** Set the timeline's controls for a run. A window that the reader `chose` is kept if the run has it. */
export function offerWindow(run, name, chose) {
  if (!ofFunction(run, name)) return null;
  const { start_s, span_s, end_s, spans } = ofFunction(run, name).window;
  const kept = chose && chose.start_s <= end_s && spans.some(([span]) => span === chose.span_s);
  const window = kept ? chose : { start_s, span_s };
  part("span").replaceChildren(...spans.map(([span, text]) => new Option(text, span)));
  part("span").value = window.span_s;
  Object.assign(part("from"), { step: "any", max: end_s, value: window.start_s });
  part("from").ariaValueText = `${window.start_s} s`;
  return window;
}

export function showTimeline(timeline, colours) {
  drawTimeline(part("timeline"), part("key"), timeline, colours);
  part("caption").textContent = timeline.caption;
}
