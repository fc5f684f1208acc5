// Runs the package under Pyodide, off the page's thread. Each message is a question for `lambdalab.lab.answers`.
import { loadPyodide } from "../vendor/pyodide/pyodide.mjs";

const EVERY_MS = 100; // for reports of progress, and for asking whether to go on

async function load() {
  const fetched = fetch("packages.zip").then((response) => {
    if (!response.ok) throw new Error("its Python packages are missing; run `make book`");
    return response.arrayBuffer();
  });
  const [pyodide, packages] = await Promise.all([loadPyodide(), fetched]);
  pyodide.unpackArchive(packages, "zip", { extractDir: pyodide.pyimport("site").getsitepackages()[0] });
  pyodide.runPython("import warnings; warnings.filterwarnings('ignore', 'tqdm')"); // it misses its thread
  const answers = pyodide.pyimport("lambdalab.lab.answers");
  answers.warm_up();
  if (self.name === "adviser") pyodide.pyimport("lambdalab.lab.advice");
  return answers.answer;
}

/** The parser behind the lab's `tree_sitter.py`. It gives a syntax tree as nested lists, in JSON. */
async function loadTerraformParser() {
  const { Language, Parser } = await import("../vendor/web-tree-sitter/web-tree-sitter.js");
  await Parser.init();
  const parser = new Parser();
  parser.setLanguage(await Language.load("../vendor/@tree-sitter-grammars/tree-sitter-hcl/tree-sitter-hcl.wasm"));
  const listed = ({ type, isNamed, hasError, startIndex, endIndex, startPosition, children }) =>
    [type, isNamed, hasError, startIndex, endIndex, startPosition.row, startPosition.column, children.map(listed)];
  return (text) => {
    const tree = parser.parse(text);
    const json = JSON.stringify(listed(tree.rootNode));
    tree.delete();
    return json;
  };
}

/** A busy worker reads no messages. But it can try to read the `ticket`, a blob's address that the page revokes to stop it. */
function isRevoked(ticket) {
  try {
    const request = new XMLHttpRequest();
    request.open("GET", ticket, false);
    request.send();
    return false;
  } catch {
    return true;
  }
}

/** The same function, but skipped if it was called a moment ago. */
function seldom(action) {
  let calledAt = performance.now();
  return (argument) => {
    if (performance.now() - calledAt < EVERY_MS) return false;
    calledAt = performance.now();
    return action(argument);
  };
}

let loaded = load();
loaded.catch(() => (loaded = null)); // if no question was waiting for it, the first one tries again

onmessage = async ({ data: { question, ticket } }) => {
  try {
    const answer = await (loaded ??= load());
    if (question.files?.length) globalThis.parseTerraform ??= await loadTerraformParser();
    postMessage({ started: true });
    const progress = seldom((share) => postMessage({ progress: share }));
    postMessage({ answer: answer(JSON.stringify(question), progress, { is_set: seldom(() => isRevoked(ticket)) }) });
  } catch (error) {
    console.error(error);
    postMessage({ failure: String(error.message ?? error).trim().split("\n").at(-1) });
  }
};
