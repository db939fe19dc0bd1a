// Text files in a user's message. They are the start of its content, so whatever reads a chat needs to know nothing of them.

/**
 * @typedef {import("./chat.js").Message} Message
 * @typedef {{name: string, text: string}} Attachment Its text is as the model gets it, with the name and a fence.
 * @typedef {{text: string, attachments: Attachment[], images: string[]}} Draft
 */

const MOST_BYTES = 2 ** 20;

/**
 * @param {File} file
 * @returns {Promise<Attachment>}
 */
export async function readAttachment(file) {
  if (file.size > MOST_BYTES) throw new Error(`${file.name} is too large to attach: the limit is 1 MiB.`);
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} cannot be read. Is it a folder?`);
  });
  const notText = new Error(`${file.name} is not UTF-8 text: it is binary, or in another encoding such as UTF-16.`);
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw notText;
  }
  if (text.includes("\0")) throw notText;
  if (!text.trim()) throw new Error(`${file.name} is empty.`);
  text = text.replace(/\r\n?/g, "\n").replace(/\n$/, "");
  const longestRun = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longestRun + 1);
  return { name: file.name, text: `File: ${file.name}\n${fence}\n${text}\n${fence}\n\n` };
}

/**
 * @param {Draft} draft
 * @returns {Message}
 */
export function messageOf({ text, attachments, images }) {
  /** @type {Message} */
  const message = { role: "user", content: attachments.map((file) => file.text).join("") + text };
  if (attachments.length > 0) message.attachments = attachments.map((file) => ({ name: file.name, length: file.text.length }));
  if (images.length > 0) message.images = images;
  return message;
}

/** @param {Draft} draft */
export function isEmpty({ text, attachments, images }) {
  return !text.trim() && attachments.length + images.length === 0;
}

/**
 * @param {Message} message
 * @returns {Draft}
 */
export function draftOf({ content, attachments = [], images = [] }) {
  let end = 0;
  const files = attachments.map(({ name, length }) => ({ name, text: content.slice(end, (end += length)) }));
  return { attachments: files, images, text: content.slice(end) };
}
