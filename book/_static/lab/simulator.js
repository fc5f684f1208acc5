// The page's side of a worker: one question at a time, and a way to stop it.

const PATIENCE_MS = 30_000; // for a worker that was told to stop. Reading a template, for one, cannot be interrupted

/** What a question ends with when it is stopped. */
export class Stopped extends Error {}

/** What a question ends with when the package refuses it. Asking again would not help. */
export class Mistake extends Error {}

export class Simulator {
  #worker = null;
  #question = null;
  #name;

  /** The worker named "adviser" also loads the code for the verdict. */
  constructor(name) {
    this.#name = name;
  }

  /** Start to load, ahead of the first question. */
  start() {
    this.#worker ??= new Worker(new URL("worker.js", import.meta.url), { type: "module", name: this.#name });
    this.#worker.onerror = (event) => this.#fail(event.message ?? "its scripts did not load");
  }

  /** The package's answer. A mistake in the scenario is thrown, with the package's message. */
  async ask(question, onProgress = () => {}) {
    this.start();
    const asked = (this.#question = { ticket: URL.createObjectURL(new Blob()) });
    try {
      const text = await new Promise((resolve, reject) => {
        asked.reject = reject;
        this.#worker.onmessage = ({ data }) => {
          if ("answer" in data) resolve(data.answer);
          else if ("failure" in data) this.#fail(data.failure);
          else if ("progress" in data) onProgress(data.progress);
          else asked.started = true;
          if (asked.stopped) this.stop();
        };
        this.#worker.postMessage({ question, ticket: asked.ticket });
      });
      const answer = JSON.parse(text);
      if (answer.stopped) throw new Stopped();
      if (answer.error) throw new Mistake(answer.error);
      return answer;
    } finally {
      clearTimeout(asked.timer);
      URL.revokeObjectURL(asked.ticket);
      this.#question = null;
    }
  }

  /** Stop the present question. One that is nearly answered may still give its answer. */
  stop() {
    const asked = this.#question;
    if (!asked) return;
    asked.stopped = true;
    URL.revokeObjectURL(asked.ticket);
    if (asked.started) asked.timer ??= setTimeout(() => this.#end(new Stopped()), PATIENCE_MS);
  }

  #fail(cause) {
    this.#end(new Error(`The simulator could not go on: ${cause}. Press Run to try again.`));
  }

  #end(reason) {
    this.#worker?.terminate();
    this.#worker = null;
    this.#question?.reject(reason);
  }
}
