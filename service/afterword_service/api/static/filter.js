// The filter box. It finds words in any order, whatever their case, accents and apostrophes.

import { h } from "./dom.js";

// Unicode does not take these apart into a letter and an accent.
const LETTERS = { ø: "o", ł: "l", đ: "d", ß: "ss", æ: "ae", œ: "oe", ı: "i", ς: "σ" };

const fold = (text) =>
  text
    .replace(/['‘’ʼ`´]/g, "")
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/\P{ASCII}/gu, (letter) => LETTERS[letter] ?? letter);

export function filterBox(changed) {
  const input = h("input", { type: "search", id: "filter", placeholder: "Filter", "aria-label": "Filter", "aria-keyshortcuts": "/", oninput: changed });
  const matches = (...texts) => {
    const held = fold(texts.join(" "));
    return fold(input.value).split(/[\s.,;:!?"“”]+/).every((word) => held.includes(word));
  };
  return { input, matches };
}
