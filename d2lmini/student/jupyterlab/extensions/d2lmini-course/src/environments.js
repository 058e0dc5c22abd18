// The lessons' missing environments: their states, and the note that offers to install one.
import { createButton, createElement, createNote } from "./elements.js";
import { sleep } from "./notebooks.js";

const POLL_INTERVAL_MS = 1000; // while an environment is measured or built

export class Environments {
  constructor(callServer) {
    this.callServer = callServer;
    this.states = {}; // from the server, by id
    this.listeners = new Set(); // each is called with the ids that have just become ready
    this.isPolling = false;
  }

  /** Take `states` from a response, and poll until none of them changes by itself. */
  async update(states) {
    this.setStates(states);
    if (this.isPolling) return;
    this.isPolling = true;
    while (Object.values(this.states).some(({ state, isMeasuring }) => state === "building" || isMeasuring)) {
      await sleep(POLL_INTERVAL_MS);
      await this.callServer("environments").then(
        (polled) => this.setStates(polled),
        (error) => this.setStates(failBuilds(this.states, error)),
      );
    }
    this.isPolling = false;
  }

  setStates(states) {
    if (JSON.stringify(states) === JSON.stringify(this.states)) return;
    const isPending = (id) => id in this.states && this.states[id].state !== "ready";
    const readyIds = Object.keys(states).filter((id) => isPending(id) && states[id].state === "ready");
    this.states = states;
    for (const listener of this.listeners) listener(readyIds);
  }

  /** The request names the lesson at `path`, since a restarted server knows no ids. */
  async install(id, path) {
    this.setStates({ ...this.states, [id]: { ...this.states[id], state: "building", message: "Starting." } });
    try {
      await this.update(await this.callServer("install", { path }));
    } catch (error) {
      this.setStates(failBuilds(this.states, error));
    }
  }

  /** Ask the server about the lesson at `path`, which makes it measure the download. */
  async measure(id, path) {
    try {
      await this.update((await this.callServer("lesson", { path })).environments);
    } catch (error) {
      this.setStates({ ...this.states, [id]: { ...this.states[id], message: error.message } });
    }
  }

  /** Return the note on the environment `id` of the lesson at `path`, unless it is ready. */
  renderNote(id, path, kind) {
    if (!this.states[id] || this.states[id].state === "ready") return undefined;
    const { description, state, message, fraction, needsMeasurement } = this.states[id];
    if (state === "building") {
      const bar = createElement("progress", { ariaLabel: `Installing ${description}` });
      if (typeof fraction === "number") bar.value = fraction;
      return createNote("info", message, bar);
    }
    if (state === "missing" && needsMeasurement) {
      const button = createButton(`install ${path}`, "", () => this.measure(id, path), "Install…");
      return createNote(kind, `Needs ${description}. ${message}`, button);
    }
    const label = state === "failed" ? "Try again" : "Install";
    const button = createButton(`install ${path}`, "", () => this.install(id, path), label);
    if (state === "failed") return createNote("failed", message, button);
    return createNote(kind, `Needs ${description}: ${describeDownload(this.states[id])} ${message}`, button);
  }
}

function describeDownload({ size, isMeasuring }) {
  if (isMeasuring) return "measuring the download…";
  if (!size) return "one download, of unknown size.";
  const amount = size < 1e9 ? `${Math.ceil(size / 1e7) * 10} MB` : `${(Math.ceil(size / 1e8) / 10).toFixed(1)} GB`;
  return `one download of up to ${amount}.`;
}

/** Return `states` as they are when a request fails with `error`. */
function failBuilds(states, error) {
  const fail = (each) => (each.state === "building" ? { state: "failed", message: error.message } : {});
  return Object.fromEntries(
    Object.entries(states).map(([id, each]) => [id, { ...each, ...fail(each), isMeasuring: false }]),
  );
}
