// A button that downloads a file which the server generates on demand.

import { fetchOrThrow } from "./api_client.js";
import { createButton, createElement } from "./dom.js";

const OBJECT_URL_LIFETIME_MS = 60_000; // the browser reads the file after the click that saves it

/** Mount a button in `root` that saves the response from `url` under the file name `name`. */
export function start({ root, url, name, label, help, main }) {
  const errorView = createElement("p", "wb-remark");
  errorView.role = "alert";
  const downloadButton = createButton(label, "", download, main ? "wb-primary" : "");
  downloadButton.title = help;
  root.className = "wb-download";
  root.append(downloadButton, errorView);

  async function download() {
    downloadButton.disabled = true;
    errorView.textContent = "";
    try {
      saveBlob(await (await fetchOrThrow(url)).blob(), name);
    } catch (error) {
      errorView.textContent = error.message;
    }
    downloadButton.disabled = false;
  }
}

function saveBlob(blob, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), OBJECT_URL_LIFETIME_MS);
}
