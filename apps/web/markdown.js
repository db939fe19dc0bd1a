// Renders a reply. The server knows Markdown alone, which would eat the backslashes and asterisks of maths, so those
// pieces are taken out first and put back afterwards.

import { copyButton, element } from "./dom.js";
import { call } from "./server.js";
import { typeset } from "./typeset.js";

// Each repetition here is bounded or stops at the next opening, so the search takes linear time.
const LEFT_ALONE = [
  /^[ \t>]*(?:[-*+] |\d+[.)] )?(?<fence>`{3,}(?![^`\n]*`)|~{3,})[^]*?(?:\n[ \t>]*\k<fence>[`~]*[ \t\r]*$|(?![^]))/,
  /(?<!`)(?<ticks>`+)(?!`).{1,2000}?(?<!`)\k<ticks>(?!`)/,
  /\\[\\$*`<]/,
  /https?:\/\/[!-~]+|www\.[!-~]+|\]\([^)\n]*/,
];
const TAKEN_OUT = [
  /\$\$(?:[^\\$`\n]|\n(?![ \t\r]*\n)|\\[^`]){1,4000}\$\$/,
  /\\\[(?:[^\\`\n]|\n(?![ \t\r]*\n)|\\[^[\]`]){1,4000}\\\]/,
  /\\\((?:[^\\`\n]|\n(?![ \t\r]*\n)|\\[^()`]){1,4000}\\\)/,
  /\\begin\{(?<name>(?:align|equation|gather)\*?)\}(?:(?!\\begin\{\k<name>|\n[ \t\r]*\n)[^`]){1,4000}?\\end\{\k<name>\}/,
  // Dollars that hug their formula, or have a space on both sides of it. Prices and shell variables do neither.
  /(?<![A-Za-z0-9$])\$(?!\s)(?:[^\\$`\n]|\\.){1,1000}(?<!\s)\$(?![A-Z0-9])/,
  /(?<!\d ?)\$ (?:[^\\$`\n]|\\.){1,1000} \$(?! ?\d)/,
  // Products and powers, as in 2*3*4 and x**2.
  /(?<=[A-Za-z0-9)\]])(?:\*(?=[A-Za-z0-9(])|\*\*(?=\d))/,
  // The one tag that a table's cell cannot do without, and the marks that stand for a piece.
  /<br ?\/?>|[\uE000\uE001]/,
];
const either = (/** @type {RegExp[]} */ patterns) => patterns.map(({ source }) => source).join("|");
const PIECE = new RegExp(`(${either(LEFT_ALONE)})|${either(TAKEN_OUT)}`, "gm");
const STAND_IN = /\uE000(\d+)\uE001/;

/**
 * @param {string} piece
 * @param {Promise<void>[]} work Gains that of setting a formula.
 */
function nodeFor(piece, work) {
  if (piece.startsWith("<")) return element("br");
  if (!/^[$\\]/.test(piece)) return piece;
  const edge = /^(\$\$?|\\[[(])?/.exec(piece)?.[0] ?? "";
  const kind = edge === "$" || edge === "\\(" ? "inline" : "display";
  const isQuoted = piece.includes("\n") && !/\n(?![ \t]*>)/.test(piece);
  const formula = piece.slice(edge.length, piece.length - edge.length);
  const node = element("span", `maths ${kind}`, piece);
  work.push(typeset(node, kind, isQuoted ? formula.replace(/\n[ \t]*>/g, "\n") : formula));
  return node;
}

/**
 * @param {DocumentFragment} content
 * @param {Map<string, string>} pieces Each is used once, since the text may spell a stand-in with entities.
 * @param {Promise<void>[]} work
 */
function putBack(content, pieces, work) {
  const texts = [];
  for (const walker = document.createTreeWalker(content, NodeFilter.SHOW_TEXT); walker.nextNode(); ) {
    if (STAND_IN.test(walker.currentNode.textContent ?? "")) texts.push(/** @type {Text} */ (walker.currentNode));
  }
  for (const text of texts) {
    const isCode = Boolean(text.parentElement?.closest("code"));
    for (const [index, part] of text.data.split(STAND_IN).entries()) {
      if (index % 2 === 0) {
        text.before(part);
        continue;
      }
      const piece = pieces.get(part) ?? "";
      pieces.delete(part);
      text.before(isCode ? piece : nodeFor(piece, work));
    }
    text.remove();
  }
  // A formula on lines of its own is a block already.
  content.normalize();
  for (const block of content.querySelectorAll(".maths.display")) {
    if (block.nextSibling?.nodeName === "BR") block.nextSibling.remove();
  }
}

/**
 * @param {HTMLElement} block
 * @param {Promise<void>[]} work
 */
function frameCode(block, work) {
  const code = block.querySelector("code");
  const text = block.textContent ?? "";
  const language = code?.className.replace("language-", "") ?? "";
  const frame = element("div", "code", element("div", "", element("span", "hint", language), copyButton(() => text)));
  block.replaceWith(frame);
  frame.append(block);
  if (code && language) work.push(typeset(code, "code", text, language.toLowerCase()));
}

/**
 * The nodes can be shown at once. Their formulas and code are finished when `typesetting` is.
 * @param {string} markdown
 */
export async function renderMarkdown(markdown) {
  /** @type {Map<string, string>} */
  const pieces = new Map();
  const text = markdown.replace(PIECE, (piece, leftAlone) => {
    if (leftAlone) return piece;
    pieces.set(String(pieces.size), piece);
    return `\uE000${pieces.size - 1}\uE001`;
  });
  const template = element("template");
  template.innerHTML = (await call("POST", "/app/markdown", { text })).html; // The server has made it safe.
  const nodes = template.content;
  /** @type {Promise<void>[]} */
  const work = [];
  putBack(nodes, pieces, work);
  for (const link of nodes.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
  for (const block of nodes.querySelectorAll("pre")) frameCode(block, work);
  return { nodes, typesetting: Promise.all(work) };
}
