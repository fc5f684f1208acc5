// Making and finding elements. Text goes in as text, never as markup.

export const part = (name) => document.getElementById(`lab-${name}`);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** The package's text, with what it has in `backticks` set as code. */
export const withCode = (text) => text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? element("code", {}, piece) : piece));

/** A file or a link that cannot be opened leaves the reader's work as it was, so it is no error of the scenario's. */
export const sayNotOpened = ({ message }) => part("notice").replaceChildren(element("strong", {}, "Not opened. "), ...withCode(message));
