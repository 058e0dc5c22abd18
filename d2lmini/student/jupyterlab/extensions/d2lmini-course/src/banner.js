// The banner above a notebook whose environment is missing. It restarts the kernel once that is built.
import { createButton, createNote, div } from "./elements.js";

export class EnvironmentBanner {
  constructor(panel, Widget, environments, callServer) {
    Object.assign(this, { panel, environments, callServer });
    this.status = {}; // from the server
    this.node = div("d2l-banner");
    const widget = new Widget();
    widget.node.append(this.node);
    panel.contentHeader.addWidget(widget);
    // The header's layout takes a child's height from its `min-height` alone.
    const observer = new ResizeObserver(() => {
      widget.node.style.minHeight = `${this.node.offsetHeight}px`;
      panel.contentHeader.fit();
    });
    observer.observe(this.node);

    const listener = (readyIds) => (readyIds.includes(this.status.environment) ? this.refresh(true) : this.render());
    environments.listeners.add(listener);
    panel.disposed.connect(() => {
      environments.listeners.delete(listener);
      observer.disconnect();
    });
    panel.sessionContext.kernelChanged.connect(() => this.refresh());
    panel.sessionContext.connectionStatusChanged.connect((_, status) => status === "connected" && this.refresh());
    // The saved code may import a scientific library that the base installation lacks.
    panel.context.saveState.connect((_, state) => {
      if (state === "completed" && this.status.isLesson && !this.status.isRestarting) this.refresh();
    });
  }

  /** Resolve to whether the notebook is a lesson. With `mayRestart`, move its kernel unasked. */
  async refresh(mayRestart = false) {
    const { context, sessionContext } = this.panel;
    try {
      if (mayRestart) await sessionContext.ready;
      const request = { path: context.path, kernelId: sessionContext.session?.kernel?.id };
      this.status = await this.callServer("lesson", request);
      this.environments.update(this.status.environments);
      if (mayRestart && this.status.needsRestart) await this.restartKernel();
    } catch (error) {
      if (error.response?.status === 400) this.status = { error: error.message };
    }
    this.render();
    return this.status.isLesson;
  }

  async restartKernel() {
    this.status = { isLesson: true, isRestarting: true };
    this.render();
    try {
      await this.panel.sessionContext.restartKernel();
    } finally {
      this.status.isRestarting = false;
      this.render();
    }
  }

  render() {
    this.node.replaceChildren(this.renderNote() ?? "");
  }

  renderNote() {
    const { error, environment, needsRestart, isRestarting } = this.status;
    if (error) return createNote("warning", error);
    if (isRestarting) return createNote("good", "Installed. Restarting the kernel…");
    if (needsRestart) {
      const button = createButton("restart", "", () => this.restartKernel(), "Restart the kernel");
      return createNote("info", "This lesson's packages are installed, but this kernel started without them.", button);
    }
    return this.environments.renderNote(environment, this.panel.context.path, "warning");
  }
}
