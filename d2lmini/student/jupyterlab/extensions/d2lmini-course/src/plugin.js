// Registers the course page in JupyterLab: a tab, and a toolbar button in each lesson.
// Where the server has no lessons, it adds nothing.
import { findEditedAnswer, isCheck } from "./answers.js";
import { EnvironmentBanner } from "./banner.js";
import { Course } from "./course.js";
import { createElement } from "./elements.js";
import { Environments } from "./environments.js";
import { Notebooks } from "./notebooks.js";

const MIN_SIDEBAR_WINDOW_WIDTH = 760; // px. In a narrower window, the file browser is collapsed.
const NOTIFICATION_OPTIONS = { autoClose: 20000 }; // ms. By default, a notification is not shown at all.
// JupyterLab rewrites the address as it starts, so it is read before that.
const wasFileRequested = location.pathname.includes("/tree/");
const isLauncher = (widget) => widget?.id.startsWith("launcher-");

export async function createPlugin(require) {
  const { Widget } = await require("@lumino/widgets");
  const { ILabShell } = await require("@jupyterlab/application");
  const { IDocumentManager } = await require("@jupyterlab/docmanager");
  const { ServerConnection } = await require("@jupyterlab/services");
  const { Notification } = await require("@jupyterlab/apputils");
  const icons = await require("@jupyterlab/ui-components");
  const { NotebookActions } = await require("@jupyterlab/notebook");
  const { CodeCell } = await require("@jupyterlab/cells");

  // This signal precedes the check's execute request, so the answer reaches the kernel first.
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const answer = findEditedAnswer(notebook, cell);
    // An error appears in the answer's own output.
    if (answer) CodeCell.execute(answer, notebook.parent.sessionContext).catch(() => {});
  });

  function activate(app, documents, labShell) {
    const settings = app.serviceManager.serverSettings;

    /** Call `route` of the server extension. JupyterLab adds the token and the XSRF header. */
    async function callServer(route, body) {
      const init = body ? { method: "POST", body: JSON.stringify(body) } : {};
      const url = `${settings.baseUrl}d2lmini/${route}`;
      const response = await ServerConnection.makeRequest(url, init, settings).catch(() => {
        throw new Error("The course's server does not answer. Start `d2lmini lab` again, or on a JupyterHub reload this page.");
      });
      if (!response.ok) throw await ServerConnection.ResponseError.create(response);
      return response.json();
    }

    const page = new Widget();
    page.id = "d2lmini-course";
    page.node.tabIndex = -1;
    Object.assign(page.title, { label: "Course", icon: icons.homeIcon, closable: true });
    const notify = (text) => Notification.info(text, NOTIFICATION_OPTIONS);
    const notebooks = new Notebooks(app, documents, callServer, notify);
    const environments = new Environments(callServer);
    const course = new Course(page.node, notebooks, environments, callServer);
    const pendingStatus = callServer("status").catch(() => ({}));
    page.onActivateRequest = () => page.node.focus();
    page.onAfterShow = () => course.handleShow();
    // A check saves before it runs, in case it never returns, and again with its verdict.
    for (const signal of [NotebookActions.executionScheduled, NotebookActions.executed]) {
      signal.connect((_, { notebook, cell }) => {
        notebooks.savers.get(notebook.parent?.context)?.recordExecution(isCheck(cell));
      });
    }
    app.serviceManager.contents.fileChanged.connect((_, { type }) => {
      if (type !== "save" && page.isVisible) course.reload();
    });

    function showPage() {
      if (!page.isAttached) {
        const [first] = app.shell.widgets("main");
        app.shell.add(page, "main", first && { mode: "tab-before", ref: first.id });
      }
      app.shell.activateById(page.id);
    }

    async function extendNotebook(panel, context) {
      const pendingIsLesson = new EnvironmentBanner(panel, Widget, environments, callServer).refresh();
      const isCoursework = (await pendingStatus).isWorkspace || (await pendingIsLesson);
      // The status is requested again, since the lesson may have been fetched after the page loaded.
      const hasCourse = isCoursework && ((await pendingStatus).hasCourse || (await callServer("status")).hasCourse);
      if (!hasCourse || panel.isDisposed) return;
      notebooks.attachSaver(context);
      if (!labShell) return; // Jupyter Notebook has no tabs
      const title = "Your progress, and the next exercise";
      const button = createElement("button", { className: "d2l-to-course", title, onclick: showPage });
      button.append(icons.homeIcon.element({ tag: "span" }), "Course");
      panel.toolbar.insertItem(0, "d2lmini-course", new Widget({ node: button }));
    }

    app.commands.addCommand("d2lmini:course", { label: "Course", execute: showPage });
    app.docRegistry.addWidgetExtension("Notebook", {
      createNew: (panel, context) => void extendNotebook(panel, context),
    });

    Promise.all([pendingStatus, app.restored]).then(([{ hasCourse, isWorkspace }]) => {
      if (!hasCourse || !labShell) return;
      // Outside a workspace, the user's own work stays in front, and no tab is closed.
      const current = app.shell.currentWidget;
      const requestedWidget = (isWorkspace ? wasFileRequested : !isLauncher(current)) && current;
      page.title.closable = !isWorkspace;
      showPage();
      if (isWorkspace) {
        [...app.shell.widgets("main")].filter(isLauncher).forEach((widget) => widget.close());
        if (window.innerWidth < MIN_SIDEBAR_WINDOW_WIDTH) app.shell.collapseLeft();
      }
      if (requestedWidget?.isAttached) app.shell.activateById(requestedWidget.id);
      else course.handleShow();
    });
  }

  return {
    id: "d2lmini-course:page",
    description: "The lessons, the student's progress and the next exercise.",
    autoStart: true,
    requires: [IDocumentManager],
    optional: [ILabShell],
    activate,
  };
}
