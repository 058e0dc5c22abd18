// JupyterLab loads an extension as a "module federation" container: an object with `init` and
// `get`. A bundler would write this one for us, but then the package would need a build step.
// This directory must not be named `static`: JupyterLab serves that as immutable, for a year.
(() => {
  const scriptUrl = document.currentScript.src;
  let shared;

  /** Load one of JupyterLab's own packages by its npm `name`. */
  async function require(name) {
    const versions = Object.values(shared[name]);
    const factory = await (versions.find((each) => each.loaded) ?? versions[0]).get();
    return factory();
  }

  (window._JUPYTERLAB ??= {})["d2lmini-course"] = {
    init(scope) {
      shared = scope;
    },
    async get() {
      const style = document.createElement("link");
      Object.assign(style, { rel: "stylesheet", href: new URL("course.css", scriptUrl) });
      document.head.append(style);
      const { createPlugin } = await import(new URL("plugin.js", scriptUrl));
      const plugin = await createPlugin(require);
      return () => ({ __esModule: true, default: plugin });
    },
  };
})();
