// Saves one open notebook soon after each change, and backs up whichever version a conflict drops.

const SAVE_DELAY_MS = 2000; // from a change to its save
const RETRY_DELAY_MS = 5000; // between attempts while the server is unreachable

export class Saver {
  constructor(context, { app, documents, callServer, notify }) {
    Object.assign(this, { context, contents: app.serviceManager.contents, callServer, notify });
    this.queue = Promise.resolve();
    this.timer = null;
    this.hasExecuted = false; // the student has run a cell since the notebook was opened
    this.isOffline = false;

    // JupyterLab reports two overlapping saves as a conflict, so its own join the queue too.
    this.saveContext = context.save.bind(context);
    context.save = (...args) => this.enqueue(() => this.write(...args));
    const revert = context.revert.bind(context);
    context.revert = async () => {
      const backup = context.model.dirty && (await this.post("keep", { notebook: context.model.toJSON() }));
      if (backup) notify(backup.message);
      return revert();
    };
    context.ready.then(() => {
      context.model.contentChanged.connect(() => documents.autosave && this.schedule(SAVE_DELAY_MS));
    });
  }

  /** A cell is about to run, or has run. A check saves even if autosave is off. */
  recordExecution(isCheck) {
    if (!this.hasExecuted) this.enqueue(() => this.post("executed")).catch(() => {});
    this.hasExecuted = true;
    if (isCheck) this.saveInBackground();
  }

  /** Save any unsaved changes, then run `task` before any other save. */
  saveAndRun(task) {
    return this.enqueue(async () => {
      try {
        if (this.context.model.dirty) await this.write();
      } catch (cause) {
        throw new Error(`${this.context.path} was not saved, so nothing else was done.`, { cause });
      }
      return task?.();
    });
  }

  enqueue(task) {
    const result = this.queue.then(task);
    this.queue = result.catch(() => {});
    return result;
  }

  schedule(delay) {
    this.timer ??= setTimeout(() => {
      this.timer = null;
      this.saveInBackground();
    }, delay);
  }

  /** JupyterLab shows a dialog if the write fails. An unreachable server gets one notification. */
  saveInBackground() {
    const { context } = this;
    const needsSave = () => !context.isDisposed && context.model.dirty && !context.model.readOnly;
    this.enqueue(async () => {
      if (!needsSave()) return;
      try {
        await this.backUpConflict();
      } catch {
        if (!this.isOffline) {
          this.notify(`${context.path} is not saved. Keep this tab open, and start \`d2lmini lab\` again.`);
        }
        this.isOffline = true;
        return this.schedule(RETRY_DELAY_MS);
      }
      this.isOffline = false;
      await this.saveAndRecord();
    }).catch(() => {});
  }

  async write(...args) {
    await this.backUpConflict().catch(() => {}); // the save then fails too, with its own dialog
    await this.saveAndRecord(...args);
  }

  async saveAndRecord(...args) {
    await this.saveContext(...args).catch((error) => {
      if (error instanceof TypeError) this.schedule(RETRY_DELAY_MS); // how `fetch` reports no reply
      throw error;
    });
    if (this.hasExecuted) await this.post("executed").catch(() => {});
  }

  /** If another tab or program has changed the file, back it up: "Overwrite" would discard it. */
  async backUpConflict() {
    const { path, contentsModel } = this.context;
    const file = await this.contents.get(path, { content: false, hash: true }).catch(ignoreNotFound);
    if (!file || file.hash === contentsModel?.hash) return;
    const backup = await this.post("back-up");
    // After a conflict, JupyterLab has no hash until its next save.
    if (backup && contentsModel?.hash) this.notify(backup.message);
  }

  /** Resolves to undefined for a notebook that is not part of the workspace. */
  post(route, body) {
    return this.callServer(route, { path: this.context.path, ...body }).catch(ignoreNotFound);
  }
}

function ignoreNotFound(error) {
  if (error.response?.status !== 404) throw error;
}
