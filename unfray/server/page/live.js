// What a run has told by its events, beyond what its thread had stored when it was last read.

import { grown, marksOf, reasoningOf, textOf } from "./content.js";

export class LiveRun {
  id = null;
  seen = 0; // the number of the last event
  heard = Date.now(); // when that came
  retry = null; // the server waits to ask the model again: `{model, fault, until, isOld}`
  summarising = false;
  hasAnswered = false; // the answer has come, and after it a stop reason
  #hasSpoken = false;
  #known = 0; // events up to this one had happened before the page came
  #messages = new Map();
  #hasGap = false;

  /** `said` is the user's message, which is shown before the server has it. */
  constructor(said) {
    if (said) this.#messages.set(said.id, said);
  }

  of(run) {
    Object.assign(this, { id: run.run_id, seen: run.first_event - 1 });
    this.#known = run.last_event;
    return this;
  }

  get messages() {
    return [...this.#messages.values()];
  }

  get isCatchingUp() {
    return this.seen < this.#known;
  }

  /** The words that were shown of a run that broke off, and that its thread does not hold. */
  unsaved(transcript) {
    const wordsOf = (message) => (textOf(message) || reasoningOf(message)).trim();
    const isSaved = (words) => transcript.latest.some((saved) => wordsOf(saved) === words);
    return this.messages
      .filter((message) => message.type === "ai" && wordsOf(message) && !isSaved(wordsOf(message)))
      .map((message) => ({ ...message, tool_calls: [], response_metadata: { ...marksOf(message), unsaved: true } }));
  }

  /** Drop the messages that the thread now holds, and those before them. */
  dropStored(transcript) {
    const ids = [...this.#messages.keys()];
    const count = ids.findLastIndex((id) => transcript.endsWith(id)) + 1;
    for (const id of ids.slice(0, count)) this.#messages.delete(id);
  }

  /** `marksFor(node)` gives the marks of a message that is still streaming. */
  take({ id, event, data }, transcript, marksFor) {
    const isOld = id <= this.#known;
    Object.assign(this, { seen: id, heard: Date.now(), retry: null });
    if (event === "gap") {
      this.#messages.clear();
      this.#hasGap = true;
    }
    if (event !== "data") return;
    if (data.retry) this.retry = { ...data.retry, until: Date.now() + 1000 * data.retry.seconds, isOld };
    this.summarising = data.summarising ?? this.summarising;
    // A run's first state still has the stop reason of the run before it.
    if (data.state && "stop_reason" in data.state) this.hasAnswered = this.#hasSpoken && Boolean(data.state.stop_reason);
    for (const message of data.delta ?? []) {
      this.#hasSpoken = true;
      if (!transcript.endsWith(message.id)) this.#add(message, marksFor(data.node));
      else if (isOld) this.#messages.clear();
      this.#hasGap = false;
    }
  }

  #add(message, marks) {
    if (message.type === "remove") return;
    const begun = this.#messages.get(message.id);
    const own = begun ? marksOf(begun) : { ...marks, lacksStart: this.#hasGap };
    this.#messages.set(message.id, message.type.endsWith("Chunk") ? grown(begun, message, own) : message);
  }
}
