// The Streamlit component that loads every other module.

/**
 * Import `data.module` and call its `start(page)`. Streamlit calls this on every rerun, but a module
 * restarts only if `data` changed. `page` has the fields of `data`, the `root` element, a `signal`
 * that aborts on unmount, and the callbacks `done()` and `rerun()`. Returns the cleanup function.
 */
export default function ({ parentElement, data, setTriggerValue }) {
  const signature = JSON.stringify(data);
  const unmount = () => {
    parentElement.instance?.root.remove();
    parentElement.instance?.controller.abort();
    parentElement.instance = null;
  };
  if (parentElement.instance?.signature !== signature) {
    unmount();
    const root = parentElement.appendChild(document.createElement("div"));
    const controller = new AbortController();
    parentElement.instance = { signature, root, controller };
    const done = () => setTriggerValue("done", true);
    const rerun = () => controller.signal.aborted || setTriggerValue("done", false);
    import(new URL(data.module, location.href).href).then((module) => {
      if (!controller.signal.aborted) module.start({ ...data, root, signal: controller.signal, done, rerun });
    });
  }
  return unmount;
}
