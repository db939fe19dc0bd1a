// Connects the page's controls.

import { Chat } from "./chat.js";
import { Conversation } from "./conversation.js";
import { attempt, button, byId, element } from "./dom.js";
import { ModelPicker } from "./model_picker.js";
import { ServerError, call } from "./server.js";

const prompt = byId("prompt", HTMLTextAreaElement);
const composer = byId("composer", HTMLFormElement);
const settingsForm = byId("settings-form", HTMLFormElement);
const theme = byId("theme", HTMLSelectElement);
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const picker = new ModelPicker(chooseModel);
const conversation = new Conversation(new Chat("", {}), listChats);

/**
 * @param {string} id
 * @param {() => unknown} action
 */
function onClick(id, action) {
  byId(id, HTMLElement).onclick = () => attempt(action);
}

/** @param {string} name */
function chooseModel(name) {
  conversation.chat.model = name;
  if (name) localStorage.model = name;
  byId("open-models", HTMLElement).textContent = name || "Choose a model";
}

/** @param {boolean} open */
function showSidebar(open) {
  byId("sidebar", HTMLElement).classList.toggle("open", open);
  byId("menu", HTMLElement).setAttribute("aria-expanded", String(open));
}

/** @param {Chat} chat */
async function openChat(chat) {
  await conversation.show(chat);
  const names = [chat.model, picker.preferred, localStorage.model, picker.installed[0]];
  chooseModel(names.find((name) => picker.installed.includes(name)) ?? "");
  showSidebar(false);
  prompt.focus();
  await listChats();
}

function newChat() {
  return openChat(new Chat(conversation.chat.model, JSON.parse(localStorage.settings ?? "{}")));
}

async function listChats() {
  /** @type {{id: string, title: string}[]} */
  const chats = await call("GET", "/app/chats").catch((error) => {
    if (!(error instanceof ServerError) || error.status !== 403) throw error;
    Chat.maySave = false;
    byId("chats", HTMLElement).replaceChildren(element("li", "hint", `Chats here are not saved: ${error.message}.`));
    return [];
  });
  if (!Chat.maySave) return;
  const rows = chats.map(({ id, title }) => {
    const open = button(title, "title", async () => openChat(await Chat.load(id)));
    open.setAttribute("aria-current", String(id === conversation.chat.id));
    const remove = button("✕", "quiet", async () => {
      if (!confirm(`Delete "${title}"?`)) return;
      if (id === conversation.chat.id) await newChat();
      await call("DELETE", `/app/chats/${encodeURIComponent(id)}`);
      await listChats();
    });
    remove.setAttribute("aria-label", `Delete ${title}`);
    return element("li", "", open, remove);
  });
  byId("chats", HTMLElement).replaceChildren(...rows);
  history.replaceState(null, "", conversation.chat.revision > 0 ? `#${conversation.chat.id}` : location.pathname);
}

async function openModels() {
  await picker.refresh();
  if (!picker.dialog.open) picker.dialog.showModal();
}

function openSettings() {
  for (const field of settingsForm.elements) {
    Object.assign(field, { value: conversation.chat.settings[field.getAttribute("name") ?? ""] ?? "" });
  }
  byId("settings", HTMLDialogElement).showModal();
}

function applyTheme() {
  document.documentElement.classList.toggle("dark", theme.value ? theme.value === "dark" : systemIsDark.matches);
  localStorage.theme = theme.value;
}

/**
 * @param {string} extension
 * @param {string} text
 */
function download(extension, text) {
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(element("a"), { href, download: `${conversation.chat.title || "chat"}.${extension}` }).click();
  URL.revokeObjectURL(href);
  byId("export", HTMLDialogElement).close();
}

function fitPrompt() {
  prompt.style.height = "auto";
  prompt.style.height = `${prompt.scrollHeight + 2}px`;
}

composer.onsubmit = (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  if (!conversation.chat.model) return attempt(openModels);
  if (conversation.busy || !prompt.value.trim()) return;
  conversation.send(prompt.value);
  prompt.value = "";
  fitPrompt();
};
prompt.oninput = fitPrompt;
prompt.onkeydown = (/** @type {KeyboardEvent} */ event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
};
document.onkeydown = (event) => {
  if (event.key !== "Escape" || document.querySelector("dialog[open]")) return;
  showSidebar(false);
  conversation.stop();
};
settingsForm.oninput = () => {
  const fields = [...new FormData(settingsForm)].map(([name, value]) => [name, String(value)]);
  conversation.chat.settings = Object.fromEntries(fields);
  localStorage.settings = JSON.stringify(conversation.chat.settings);
};
byId("settings", HTMLDialogElement).onclose = () => attempt(() => conversation.save());
byId("log", HTMLElement).onclick = () => showSidebar(false);
onClick("stop", () => conversation.stop());
onClick("new-chat", newChat);
onClick("menu", () => {
  showSidebar(true);
  byId("new-chat", HTMLElement).focus();
});
onClick("open-models", openModels);
onClick("open-settings", openSettings);
onClick("open-export", () => byId("export", HTMLDialogElement).showModal());
onClick("export-markdown", () => download("md", conversation.chat.markdown()));
onClick("export-json", () => download("json", JSON.stringify(conversation.chat.request(), null, 2)));
theme.value = localStorage.theme ?? "";
theme.onchange = systemIsDark.onchange = applyTheme;
applyTheme();

attempt(async () => {
  const id = location.hash.slice(1);
  await picker.refresh();
  await newChat();
  if (picker.installed.length === 0) picker.dialog.showModal();
  if (id) await openChat(await Chat.load(id));
});
