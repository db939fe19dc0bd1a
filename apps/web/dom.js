// Small helpers for the page. Text only ever enters it as text nodes.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`The page has no ${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {unknown} problem An error, or "" for none. */
export function showProblem(problem) {
  const line = byId("problem", HTMLElement);
  line.textContent = problem instanceof Error ? problem.message : String(problem);
  line.hidden = !problem;
}

/**
 * Shows whatever the action throws.
 * @param {() => unknown} action
 */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    showProblem(error);
  }
}

/**
 * @param {string} label
 * @param {string} className
 * @param {() => unknown} action
 */
export function button(label, className, action) {
  const made = element("button", className, label);
  made.onclick = () => attempt(action);
  return made;
}

/**
 * A quiet button whose label alone does not say what it acts on.
 * @param {string} label
 * @param {string} description
 * @param {() => unknown} action
 */
export function describedButton(label, description, action) {
  const made = button(label, "quiet", action);
  made.title = description;
  made.setAttribute("aria-label", description);
  return made;
}

/**
 * @param {string} id
 * @param {() => unknown} action
 */
export function onClick(id, action) {
  byId(id, HTMLElement).onclick = () => attempt(action);
}

/**
 * Lets a button choose files through a hidden input.
 * @param {string} id Of the button. The input's has "-input" after it.
 * @param {(files: File[]) => unknown} action
 */
export function onFiles(id, action) {
  const input = byId(`${id}-input`, HTMLInputElement);
  onClick(id, () => input.click());
  input.onchange = () => {
    const files = [...(input.files ?? [])];
    input.value = ""; // Or the same file could not be chosen twice.
    if (files.length > 0) attempt(() => action(files));
  };
}

/** @param {KeyboardEvent} event */
export function isSendKey(event) {
  return event.key === "Enter" && !event.shiftKey && !event.isComposing;
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** @param {() => string} text */
export function copyButton(text) {
  const made = button("Copy", "quiet", async () => {
    if (!navigator.clipboard) throw new Error("The browser lets a page copy only on localhost or over HTTPS.");
    await navigator.clipboard.writeText(text());
    made.textContent = "Copied";
    setTimeout(() => (made.textContent = "Copy"), 1500);
  });
  return made;
}

/** @param {number} bytes */
export function formatSize(bytes) {
  return bytes < 2 ** 30 ? `${Math.round(bytes / 2 ** 20)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}
