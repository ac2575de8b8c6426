import { token } from "../api.js";
import { h, show } from "../dom.js";
import { problem } from "../parts/panel.js";

/**
 * @param {() => Promise<import("../api.js").ApiError | null>} tryToken tries the one that is stored
 * @returns {import("../live.js").Page}
 */
export function signInPage(tryToken) {
  const secret = h("input", { type: "password", required: true, autofocus: true, autocomplete: "current-password" });
  const keep = h("input", { type: "checkbox" });
  const failure = h("div", {}, token.get() !== null && problem("the server no longer accepts your token"));
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    token.set(secret.value.trim(), keep.checked);
    const error = await tryToken();
    if (!error) return;
    token.forget();
    show(failure, problem(error.status === 401 ? "the server did not accept this token" : error));
  }
  const form = h(
    "form",
    { class: "panel sign-in", onsubmit },
    h("h1", {}, "Sign in"),
    h("p", { class: "faint" }, "A read token shows everything. An admin token can also acknowledge and silence."),
    h("label", {}, "Token", secret),
    h("label", { class: "choice" }, keep, "Stay signed in on this device"),
    failure,
    h("button", { class: "primary" }, "Sign in"),
  );
  return { title: "Sign in", content: [form], parts: [] };
}
