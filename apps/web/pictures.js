// Pictures for a user's message, as data: addresses.

import { element } from "./dom.js";

const TYPES = ["image/png", "image/jpeg", "image/webp"];
const MOST_BYTES = 2 ** 26;
// A chat is saved and sent whole, so a larger file is scaled down to what models look at.
const MOST_KEPT_BYTES = 2 ** 19;
const LONGEST_SIDE = 2048;
const JPEG_QUALITY = 0.88;

/** @param {File} file */
export function isPicture(file) {
  return file.type.startsWith("image/") && file.type !== "image/svg+xml";
}

/**
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
function dataAddress(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

/** @param {ImageBitmap} bitmap It is upright already. */
function scaledDown(bitmap) {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const canvas = element("canvas");
  [canvas.width, canvas.height] = [bitmap.width, bitmap.height].map((side) => Math.max(1, Math.round(side * scale)));
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", JPEG_QUALITY);
}

/** @param {File} file Of any format that the browser reads. */
export async function readPicture(file) {
  if (file.size > MOST_BYTES) throw new Error(`${file.name} is too large to attach: the limit for a picture is 64 MiB.`);
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} cannot be read as a picture. Is it a whole PNG, JPEG or WebP file?`);
  });
  return TYPES.includes(file.type) && file.size <= MOST_KEPT_BYTES ? dataAddress(file) : scaledDown(bitmap);
}

/** @param {string} address */
export function pictureView(address) {
  return Object.assign(element("img", "picture"), { src: address.startsWith("data:") ? address : "data:,", alt: "An attached picture" });
}
