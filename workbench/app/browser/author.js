// The author field in the sidebar. The author and the selected kind are stored in cookies.

import { waitUntilSaved } from "./api_client.js";
import { createElement, setChildren } from "./dom.js";

/** Mount the field in `root`. `cookie` and `kindCookie` are cookie names; `seconds` is the max-age. */
export function start({ root, signal, author, cookie, seconds: maxAge, longest: maxLength, kind, kindCookie }) {
  const storeKind = () => (document.cookie = `${kindCookie}=${encodeURIComponent(kind)}; path=/; samesite=lax`);
  storeKind();
  addEventListener("pagehide", storeKind, { signal }); // another tab may have chosen another kind

  const storeAuthor = (name) => {
    document.cookie = `${cookie}=${encodeURIComponent(name)}; path=/; max-age=${maxAge}; samesite=lax`;
  };
  const isCurrent = document.cookie.split("; ").includes(`${cookie}=${encodeURIComponent(author)}`);
  if (isCurrent) storeAuthor(author);
  const field = Object.assign(createElement("input", ""), { value: author, maxLength, dir: "auto" });
  field.onkeydown = (event) => event.stopPropagation();
  field.onchange = async () => {
    await waitUntilSaved(); // answers that are on their way are the earlier name's
    storeAuthor(field.value.trim().toWellFormed());
    location.reload(); // pages see a cookie only when they connect
  };
  field.title = "It signs your decisions.";
  setChildren(root, createElement("label", "wb-author", "Your name", field));
}
