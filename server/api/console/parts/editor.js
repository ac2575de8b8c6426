// A text area over a coloured copy of its text, in which the place of an error can be marked.

import { h, show } from "../dom.js";
import { coloured } from "./code.js";

export class Editor {
  #copy = h("pre", { class: "code", "aria-hidden": "true" });
  #input = h("textarea", {
    class: "code",
    "aria-label": "Query",
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
  });
  element = h("div", { class: "editor" }, this.#copy, this.#input);

  /** @param {() => void} run */
  constructor(run) {
    this.#input.oninput = () => this.#draw();
    this.#input.onkeydown = (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      run();
    };
  }

  get text() {
    return this.#input.value;
  }

  set text(text) {
    this.#input.value = text;
    this.#draw();
  }

  /**
   * Marks the word at a position, and puts the caret there. Both count from 1, and columns count code points.
   * @param {{line: number, column: number}} position
   */
  pointAt({ line, column }) {
    const lines = this.text.split("\n");
    const lead = [...(lines[line - 1] ?? "")].slice(0, column - 1).join("");
    const start = [...lines.slice(0, line - 1), lead].join("\n").length;
    const word = /^(?:"[^"\n]*"|[\p{L}\p{N}_.]+|.)?/u.exec(this.text.slice(start))?.[0] ?? "";
    const [before, after] = [this.text.slice(0, start), this.text.slice(start + word.length)];
    show(this.#copy, coloured(before), h("mark", {}, word), coloured(after), "\n");
    this.#input.focus();
    this.#input.setSelectionRange(start, start);
  }

  #draw() {
    show(this.#copy, coloured(this.text), "\n");
  }
}
