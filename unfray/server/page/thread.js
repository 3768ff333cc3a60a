// One thread: what the server holds of it, and the background run that adds to it, whoever started that.

import { events, get, post, remove } from "./api.js";
import { readDraft, writeDraft } from "./drafts.js";
import { BookState } from "./book-state.js";
import { Failure } from "./errors.js";
import { LiveRun } from "./live.js";
import { tell } from "./news.js";
import { MOST, PAGE, Transcript } from "./transcript.js";

const VIEWS = ["roleplay", "writer"];
const RECONNECT_MS = 1000;
const POLL_MS = 400; // while a run stays open after its answer

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function randomId() {
  return [...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** A thread that the page begins has its graph's name in its id: the store knows only the built-in kinds. */
const newId = (graph) => `${graph}-${randomId()}`;

export class Thread {
  title = "";
  kind = "";
  state = {};
  interrupts = [];
  begunCalls = []; // the ids of the tool calls that began, in a round that has not ended
  unfinished = false;
  stored = false;
  run = null; // the latest, as the server describes it
  live = new LiveRun();
  book = new BookState(this);
  error = null; // why the last thing that was done here failed
  offline = false; // whether the run's events cannot be reached
  #pendingResults = [];
  #sending = false;
  #answeredRun = null; // the id of a run whose answer is stored. It may stay open, to make a summary
  #watched = false;
  #following = null;
  #queue = Promise.resolve();

  /** `changed(thread)` is called whenever there is something new to draw. */
  constructor(graphs, changed, { id, graph, temporary = false }) {
    Object.assign(this, { graphs, changed, id: id ?? newId(graph), fresh: !id, temporary });
    this.transcript = new Transcript(this.id);
  }

  get graph() {
    const wanted = [this.run?.graph, /^(.+)-[0-9a-f]{12}$/.exec(this.id)?.[1], this.kind, "agent"];
    return wanted.find((name) => this.graphs.includes(name)) ?? this.graphs[0];
  }

  get view() {
    return VIEWS.find((view) => view === (this.kind || this.graph)) ?? "agent";
  }

  /** Whether the user waits for a run. Nobody waits for a summary that is made after the answer. */
  get running() {
    return this.#sending || (this.run?.status === "running" && !this.#isSummarising);
  }

  get #isSummarising() {
    return this.run?.status === "running" && this.run.run_id === this.#answeredRun;
  }

  /** The position of the first of `messages`. */
  get start() {
    return this.transcript.start;
  }

  /** Those to show: the stored ones, and after them what is not stored yet. */
  get messages() {
    const { transcript, live } = this;
    if (!transcript.atEnd) return transcript.messages;
    const unstored = this.running ? live.messages : this.cutOff ? live.unsaved(transcript) : [];
    const pending = this.#pendingResults.filter(({ id }) => !unstored.some((each) => each.id === id));
    return [...transcript.messages, ...pending, ...unstored];
  }

  /** Whether the thread still stands where a stop or a failure left it. */
  get cutOff() {
    return !this.running && (this.unfinished || ["cancelled", "error"].includes(this.state.stop_reason));
  }

  get stopped() {
    return this.cutOff && (this.run?.status === "cancelled" || this.state.stop_reason === "cancelled");
  }

  /** Why the last run failed. The server keeps it, so it is still there after a reload. */
  get failure() {
    const endedHere = this.live.id === this.run?.run_id && this.live.seen >= this.run?.last_event;
    const stands = !this.running && this.run?.code && (this.cutOff || endedHere);
    return stands ? new Failure(this.run.code, this.run.error) : null;
  }

  /** The answer that the last run took the place of. The tab keeps it, since the new one may fail or be worse. */
  get replaced() {
    const kept = readDraft(`${this.id}/replaced`);
    return kept && kept.runId === this.run?.run_id ? kept.answer : "";
  }

  /** Follow its runs, or stop that. A browser has only six connections, so only a thread in view is watched. */
  watch(wanted) {
    this.#watched = wanted;
    if (!wanted) this.#following?.abort();
    this.#follow();
  }

  /** Read it again. */
  load() {
    return this.#attempt(() => this.#read());
  }

  /** Read it again if a run was started elsewhere. */
  async check() {
    if (!this.stored || this.running) return;
    const run = await get(["threads", this.id, "run"]).catch(() => this.run);
    if (run?.run_id !== this.run?.run_id) await this.load();
  }

  /** Move the stretch of messages, by a method of `Transcript`. A book is always held whole. */
  move(method, position) {
    return this.#attempt(() => this.view === "writer" || this.transcript[method](position));
  }

  /** Start a run, and show the message `said` at once. Gives whether the server took it. */
  send(input, said) {
    const body = { graph: this.graph, input, temporary: this.temporary && this.fresh };
    return this.#begin(() => post(["threads", this.id, "runs"], body), said);
  }

  /** Ask the last question again, perhaps in other words. The new answer takes the place of `answer`. */
  async retry(question, answer) {
    const before = answer || this.replaced;
    const isTaken = await this.#begin(() => post(["threads", this.id, "retry"], { ...question, graph: this.graph }));
    if (isTaken) writeDraft(`${this.id}/replaced`, { runId: this.run?.run_id, answer: before });
    return isTaken;
  }

  /** Ask a question again in a copy of the thread that ends before it. Gives the copy's id, if that worked. */
  async retryInFork(question) {
    const body = { ...question, graph: this.graph, fork_id: newId(this.graph) };
    const request = () => post(["threads", this.id, "retry"], body);
    if (!(await this.#attempt(() => this.#afterSummary(request)))) return null;
    tell(body.fork_id);
    return body.fork_id;
  }

  stop() {
    const cancel = async () => this.run?.status === "running" && post(["threads", this.id, "cancel"]);
    if (this.#sending) this.#attempt(cancel);
    // Not in turn: reading a long book takes its time, and so does a summary that a message waits for.
    if (!this.#sending || this.#isSummarising) cancel().catch((error) => this.fail(error));
  }

  async forget(messageId) {
    await this.#attempt(async () => {
      await this.#afterSummary(() => remove(["threads", this.id, "messages", messageId]));
      this.live = new LiveRun();
      writeDraft(`${this.id}/replaced`, null);
      await this.#read();
      tell(this.id);
    });
  }

  fail(error) {
    this.error = error;
    this.changed(this);
  }

  /** Requests go one at a time, so that no older answer overwrites a newer. */
  #inTurn(work) {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }

  /** Gives whether it worked. If not, `error` says why. */
  async #attempt(work) {
    try {
      await this.#inTurn(work);
      return true;
    } catch (error) {
      this.error = error;
      return false;
    } finally {
      this.changed(this);
    }
  }

  async #read() {
    const limit = Math.min(MOST, PAGE + this.live.messages.length);
    const read = await get(["threads", this.id], { limit });
    await this.transcript.update(read);
    if (read.kind === "writer") await Promise.all([this.transcript.all(), this.book.read()]);
    const { title, kind, state, interrupts, unfinished, temporary, run } = read;
    Object.assign(this, { title, kind, state, interrupts, unfinished, temporary, run, stored: true, fresh: false });
    this.begunCalls = read.begun_calls;
    this.#pendingResults = read.pending_results;
    if (run && run.run_id !== this.live.id && !this.#sending) this.live = new LiveRun().of(run);
    if (this.error?.code === "offline") this.error = null;
    this.live.dropStored(this.transcript);
    this.#follow();
  }

  async #begin(request, said) {
    if (this.running) return false;
    const before = this.live;
    this.#sending = true;
    Object.assign(this, { live: new LiveRun(said), error: null });
    this.transcript.toEnd();
    this.changed(this);
    return this.#inTurn(async () => {
      const refusal = await this.#afterSummary(request).then((run) => this.#started(run), (error) => error);
      this.#sending = false;
      if (refusal) this.live = before;
      // Also after a refusal: the thread may have changed elsewhere, or only the server's reply may have been lost.
      if (refusal || !said) await this.#read().catch(() => {});
      const isTaken = !refusal || this.transcript.endsWith(said?.id);
      if (isTaken) tell(this.id);
      else this.error = refusal;
      this.#follow();
      this.changed(this);
      return isTaken;
    });
  }

  /** The server refuses to change a thread whose run is open. So a request waits for the summary's end. */
  async #afterSummary(request) {
    if (!this.#isSummarising) return request();
    const { live } = this;
    const isOpen = (run) => run?.run_id === this.#answeredRun && run.status === "running";
    live.summarising = true;
    this.changed(this);
    while (isOpen(await get(["threads", this.id, "run"]))) await sleep(POLL_MS);
    live.summarising = false;
    return request();
  }

  /** If the run does not end with its answer, show the answer as finished once it is stored. */
  async #noteAnswer(live) {
    const isAwaited = () => live === this.live && live.hasAnswered && this.running;
    await sleep(POLL_MS);
    while (isAwaited()) {
      await this.#inTurn(() => this.#read());
      const isStored = !live.messages.length && !this.unfinished && !this.interrupts.length;
      if (isAwaited() && isStored) this.#answeredRun = live.id;
      this.changed(this);
      await sleep(POLL_MS);
    }
  }

  #started(run) {
    Object.assign(this, { run, stored: true, fresh: false });
    this.live.of(run);
  }

  /** The events of a run whose server died are read too: they have the words that it did not save. */
  get #hasEvents() {
    const { run, live } = this;
    const died = run?.status === "unfinished" && this.unfinished;
    return live.id === run?.run_id && (run.status === "running" || (died && live.seen < run.last_event));
  }

  async #follow() {
    if (this.#following || !this.#watched || !this.#hasEvents) return;
    const { signal } = (this.#following = new AbortController());
    try {
      const seen = this.live.seen;
      await this.#listen(signal);
      await this.#inTurn(() => this.#read());
      this.offline = this.#hasEvents && this.live.seen === seen; // a server that is stopping ends the stream at once
      if (!this.running) tell(this.id);
    } catch (error) {
      if (error.code === "no_thread") Object.assign(this, { run: null, error });
      else this.offline = !signal.aborted;
    }
    this.changed(this);
    if (this.offline) await sleep(RECONNECT_MS);
    this.#following = null;
    this.#follow();
  }

  async #listen(signal) {
    const { live, transcript } = this;
    const marksFor = (node) => (this.view === "roleplay" ? { side: node === "user" ? "user" : "assistant" } : {});
    let hasRead = false;
    const opened = () => {
      this.offline = false;
      this.changed(this);
    };
    for await (const told of events(this.id, live.seen, signal, opened)) {
      const { event, data } = told;
      if (live !== this.live || (event === "start" && data.run_id !== live.id)) return;
      const hadAnswered = live.hasAnswered;
      live.take(told, transcript, marksFor);
      if (live.hasAnswered && !hadAnswered && this.view === "agent") {
        this.#noteAnswer(live).catch(() => {}); // a lost connection is reported by `#follow`
      }
      if (this.view === "writer") this.book.take(data);
      if (data.state) this.state = { ...this.state, ...data.state };
      if (event === "gap" || (data.delta && !hasRead)) {
        hasRead = true; // by the first words of an answer, its question and the title are stored
        this.#inTurn(() => this.#read()).then(() => tell(this.id), () => {});
      }
      if (!live.isCatchingUp) this.changed(this);
    }
  }
}
