// The course page's state and actions.
import { IdentifierForm } from "./identifier.js";
import { sleep } from "./notebooks.js";
import { renderPage } from "./view.js";

const POLL_INTERVAL_MS = 3000; // between refreshes while several lessons are checked

export class Course {
  constructor(node, notebooks, environments, callServer) {
    Object.assign(this, { node, notebooks, environments, callServer });
    this.overview = null; // from the server
    this.error = "";
    this.expanded = new Set(); // lesson names
    this.activities = new Map(); // the label of the running action, by path
    this.messages = new Map(); // the result of the last action, by path
    this.identifierForm = new IdentifierForm(this);
    this.pendingRefresh = Promise.resolve();
    environments.listeners.add((readyIds) => (readyIds.length && this.overview ? this.reload() : this.render()));
    this.render();
  }

  render() {
    renderPage(this.node, this);
  }

  /** Fetch the overview. Requests are serialised, so a stale response cannot overwrite a newer one. */
  refresh() {
    this.pendingRefresh = this.pendingRefresh.then(async () => {
      try {
        this.overview = await this.callServer("course");
        this.error = "";
        this.environments.update(this.overview.environments);
        this.render();
      } catch (error) {
        this.showError(error);
      }
    });
    return this.pendingRefresh;
  }

  /** Called when the page becomes visible. */
  async handleShow() {
    this.messages.clear();
    await this.notebooks.autosave();
    await this.reload();
  }

  async reload() {
    await this.refresh();
    await this.checkChanged();
  }

  /**
   * Opening the page must not run an untrusted file, so this checks only the notebooks that the
   * student has run or checked before.
   */
  async checkChanged() {
    await this.checkLessons((this.overview?.unchecked ?? []).filter(({ lastRun }) => lastRun !== "never"));
  }

  /** Return `lesson` as it is now: its file may have been moved since the page was drawn. */
  async locateLesson(lesson) {
    if (lesson.path && (await this.notebooks.fileExists(lesson.path))) return lesson;
    await this.refresh();
    return this.overview.lessons.find(({ name }) => name === lesson.name) ?? lesson;
  }

  async checkLesson(lesson) {
    this.expanded.add(lesson.name);
    await this.checkLessons([await this.locateLesson(lesson)], true);
  }

  async checkAll() {
    await this.refresh();
    await this.checkLessons(this.overview.unchecked);
  }

  /** Check `lessons`. With `fresh`, run them even if nothing has changed. */
  async checkLessons(lessons, fresh = false) {
    const paths = lessons.map(({ path }) => path).filter((path) => path && !this.activities.has(path));
    await this.runAction(paths, "Checking…", async () => {
      await this.notebooks.save(paths);
      const finished = this.callServer("check", { paths, fresh });
      finished.catch(() => {}); // it is awaited below, perhaps after it has failed
      while (paths.length > 1 && !(await Promise.race([finished, sleep(POLL_INTERVAL_MS)]))) {
        await this.refresh();
      }
      await finished;
    });
  }

  /** Restore `lesson` or update it to the newest version, which is the same operation. */
  async restoreLesson(lesson, exercise) {
    const { path } = lesson;
    if (!path || this.activities.has(path)) return;
    await this.runAction([path], lesson.isOutdated ? "Updating…" : "Restoring…", async () => {
      const change = () => this.callServer("restore", { path, exercise: exercise?.name });
      const { message } = await this.notebooks.rewrite(path, change);
      if (!lesson.isOutdated || !lesson.isUnmodified) this.messages.set(path, { text: message });
    });
  }

  /** Give `lesson` the variant of the workspace's identifier. The student's answers stay. */
  async assignVariant({ path, identifier }) {
    await this.runAction([path], "Updating…", async () => {
      const change = () => this.callServer("restore", { path, reassign: true });
      const { message } = await this.notebooks.rewrite(path, change);
      if (identifier) this.messages.set(path, { text: message });
    });
  }

  async restoreLessons(lessons, exercise) {
    for (const lesson of lessons) await this.restoreLesson(await this.locateLesson(lesson), exercise);
    await this.checkChanged();
  }

  async updateData() {
    await this.callServer("data", {}).then(() => this.refresh(), (error) => this.showError(error));
  }

  async openLesson(lesson, exercise) {
    try {
      lesson = await this.locateLesson(lesson);
      if (lesson.hasVariants && !lesson.identifier && !this.overview.identifier) {
        return this.identifierForm.input.reportValidity() && this.identifierForm.input.focus();
      }
      if (!lesson.path) await this.callServer("hand-out", {});
      // An unmodified lesson is updated before it is opened.
      if (lesson.isOutdated && lesson.isUnmodified) await this.restoreLesson(lesson);
      // A fetched lesson gets the variant of the student's username.
      if (lesson.needsVariant) await this.restoreLesson(lesson);
      await this.notebooks.open(lesson.path ?? lesson.defaultPath, exercise);
    } catch (error) {
      this.showError(error);
    }
  }

  showError({ message }) {
    this.error = message;
    this.render();
  }

  toggleDetails(lesson) {
    if (!this.expanded.delete(lesson.name)) this.expanded.add(lesson.name);
    this.render();
  }

  async runAction(paths, activity, action) {
    if (!paths.length) return;
    for (const path of paths) {
      this.activities.set(path, activity);
      if (this.messages.get(path)?.failed) this.messages.delete(path);
    }
    this.render();
    try {
      await action();
    } catch (error) {
      this.messages.set(paths[0], { text: error.message, failed: true });
    }
    await this.refresh();
    paths.forEach((path) => this.activities.delete(path));
    this.render();
  }
}
