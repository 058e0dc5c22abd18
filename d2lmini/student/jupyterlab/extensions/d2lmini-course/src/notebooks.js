// The course page's operations on open notebooks. None of them loses unsaved changes.
import { Saver } from "./saver.js";

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Notebooks {
  constructor(app, documents, callServer, notify) {
    Object.assign(this, { app, documents, callServer, notify });
    this.savers = new Map(); // by document context
  }

  attachSaver(context) {
    if (this.savers.has(context)) return;
    this.savers.set(context, new Saver(context, this));
    context.disposed.connect(() => this.savers.delete(context));
  }

  /** Resolve to false if the server has no file at `path`. */
  fileExists(path) {
    const request = this.app.serviceManager.contents.get(path, { content: false });
    return request.then(() => true, (error) => error.response?.status !== 404);
  }

  /** Save those of `paths` that have unsaved changes. */
  async save(paths) {
    for (const [{ path }, saver] of this.savers) {
      if (paths.includes(path)) await saver.saveAndRun();
    }
  }

  /** Save what would soon be saved automatically, so that the page shows the latest work. */
  async autosave() {
    const paths = [...this.savers.keys()].map((context) => context.path);
    if (this.documents.autosave) await this.save(paths).catch(() => {});
  }

  /** Let `change` rewrite the file, and show the result. Input and saves are blocked meanwhile. */
  async rewrite(path, change) {
    const widgets = [...this.app.shell.widgets("main")];
    const panels = widgets.filter(({ context }) => this.savers.has(context) && context.path === path);
    if (!panels.length) return change();
    const [{ context, content }] = panels;
    panels.forEach((panel) => (panel.node.inert = true));
    try {
      return await this.savers.get(context).saveAndRun(async () => {
        const result = await change();
        if (result.changed) {
          content.mode = "command"; // otherwise the title cell would open for editing
          await context.revert();
        }
        return result;
      });
    } finally {
      panels.forEach((panel) => (panel.node.inert = false));
    }
  }

  /** Open a notebook. With an exercise, go to the cell in which to answer it. */
  async open(path, exercise) {
    const panel = await this.app.commands.execute("docmanager:open", { path, factory: "Notebook" });
    if (!panel || !exercise) return;
    await panel.context.ready;
    await panel.revealed;
    const notebook = panel.content;
    const cells = notebook.widgets.map((cell) => cell.model);
    const byId = cells.findIndex((cell) => cell.id === exercise.cell);
    const byName = cells.findIndex((cell) => cell.metadata.nbgrader?.grade_id === exercise.name);
    const index = byId < 0 ? byName : byId;
    if (index < 0) return;
    notebook.deselectAll();
    notebook.activeCellIndex = index;
    await keepInView(notebook, index);
  }
}

/**
 * Keep the cell at `index` in view until the student's next input. The cells above it get their
 * heights as they are rendered, and no timeout is long enough for that on every machine.
 */
async function keepInView(notebook, index) {
  const controller = new AbortController();
  const { signal } = controller;
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    const stop = (event) => event.repeat || controller.abort();
    document.addEventListener(type, stop, { signal, capture: true });
  }
  let previousTop;
  while (!signal.aborted && !notebook.isDisposed && notebook.activeCellIndex === index) {
    const { top, bottom } = notebook.activeCell.node.getBoundingClientRect();
    const viewport = notebook.node.getBoundingClientRect();
    const isInView = bottom > viewport.top && top < viewport.bottom;
    if (notebook.isVisible && (!isInView || top !== previousTop)) {
      // A windowed notebook, as in plain JupyterLab, may not have attached the cell yet.
      const { node } = notebook.activeCell;
      if (node.isConnected && bottom > top) node.scrollIntoView({ block: "center" });
      else notebook.scrollToItem(index, "center").catch(() => {}); // a later scroll rejects this one
    }
    previousTop = top;
    await sleep(150);
  }
  controller.abort();
}
