// The controls that the package describes, as form fields.
import { element } from "./elements.js";

const TYPING_PAUSE_MS = 700;

const fields = new Map(); // by id: a field is kept for as long as it is the same control, so a drag or typing goes on
const sections = new Map(); // by title

/** Show groups of controls in a place. `onType` is told of each key in a box, and `onEdit` of each new value. */
export function showControls(place, groups, listeners) {
  const focused = document.activeElement;
  setChildren(place, groups.map((group) => section(group, listeners)));
  if (!focused.isConnected || focused !== document.activeElement) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

/** Forget the fields, with anything that is half typed in them. They belong to another scenario, or another version of it. */
export function resetControls({ keepFolds }) {
  for (const field of fields.values()) field.abandon?.();
  fields.clear();
  if (!keepFolds) sections.clear();
}

/** Pass on whatever is half typed, at once. */
export const finishTyping = () => fields.forEach((field) => field.finish?.());

export const isHalfTyped = () => [...fields.values()].some((field) => field.isUnsent?.());

/** As `replaceChildren`, but those that stay are not touched. */
function setChildren(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, index) => parent.children[index] !== child && parent.insertBefore(child, parent.children[index] ?? null));
}

function section({ title, controls, folded }, listeners) {
  if (!sections.has(title)) sections.set(title, element("details", { open: !folded }, element("summary", {}, title)));
  const shown = sections.get(title);
  setChildren(shown, [shown.firstChild, ...controls.map((control) => fieldOf(control, listeners))]);
  return shown;
}

function fieldOf(control, { onEdit, onType }) {
  const { value, unknown, meaning, ...shape } = control;
  const [id, description] = [`lab-${encodeURIComponent(control.path.join("."))}`, JSON.stringify(shape)];
  if (fields.get(id)?.description !== description) {
    const make = control.choices.length ? choice : control.stops.length ? number : tick;
    const field = make(control, (newValue) => onEdit(control, newValue), onType);
    field.inputs[0].id = id;
    const label = element("label", { htmlFor: id }, control.label);
    const row = element("div", { className: "lab-control", title: control.meaning }, label, ...field.inputs);
    fields.set(id, { ...field, row, description });
  }
  const { row, set } = fields.get(id);
  row.classList.toggle("lab-unknown", unknown);
  set(value, unknown);
  return row;
}

function choice({ choices }, edit) {
  const unknown = element("option", { value: "?", hidden: true }, "unknown");
  const list = element("select", { onchange: () => edit(list.value) }, ...choices.map(([key, text]) => new Option(text, key)), unknown);
  return { inputs: [list], set: (value) => (list.value = value ?? "?") };
}

function tick(_, edit) {
  const box = element("input", { type: "checkbox", onchange: () => edit(box.checked) });
  return { inputs: [box], set: (value) => (box.checked = value) };
}

function number({ label, stops, unset }, edit, onType) {
  const box = element("input", { type: "number", step: "any", min: 0 });
  const slider = element("input", { type: "range", min: 0, max: stops.length - 1, ariaLabel: label });
  const typed = () => (box.value === "" ? null : box.valueAsNumber);
  let known = null; // the value that the scenario has
  let typing = false; // what is being typed is not overwritten by the answer to an earlier change
  let unsent = false; // whether the page has yet to hear of it
  let pauseTimer;

  function show(value, unknown = false) {
    if (typed() !== value || box.validity.badInput) box.value = value ?? "";
    box.placeholder = unknown ? "unknown" : unset;
    const place = unknown ? 0 : stops.findIndex((stop) => (stop ?? Infinity) >= (value ?? Infinity));
    slider.value = place < 0 ? stops.length - 1 : place;
    slider.ariaValueText = value ?? box.placeholder;
  }

  function send() {
    clearTimeout(pauseTimer);
    if (!unsent) return;
    unsent = false;
    if (!box.validity.badInput && (typed() !== null || unset)) {
      show(typed()); // the slider may be the next to be moved
      return edit(typed());
    }
    show(known, known === null && !unset); // this setting cannot be left empty
    edit(undefined);
  }

  function finish() {
    typing = false;
    send();
  }

  slider.oninput = () => {
    show(stops[slider.value]);
    edit(typed());
  };
  box.oninput = () => {
    typing = unsent = true;
    onType();
    clearTimeout(pauseTimer);
    // Nothing, or a 0, may be only the start of a number.
    if (typed()) pauseTimer = setTimeout(send, TYPING_PAUSE_MS);
  };
  box.onchange = box.onblur = finish;
  box.addEventListener("keydown", ({ key }) => key === "Enter" && finish());
  const set = (value, unknown) => {
    known = value;
    if (!typing) show(value, unknown);
  };
  return { inputs: [box, slider], set, finish, abandon: () => (unsent = false), isUnsent: () => unsent };
}
