// Connects the page's controls.

import { Chat } from "./chat.js";
import { ChatList } from "./chat_list.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { attempt, byId, element, onClick } from "./dom.js";
import { ModelPicker } from "./model_picker.js";

const settingsForm = byId("settings-form", HTMLFormElement);
const theme = byId("theme", HTMLSelectElement);
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const picker = new ModelPicker(chooseModel);
const composer = new Composer(send);
const conversation = new Conversation({
  onChatsChanged,
  onRefused: (draft) => composer.putBack(draft),
  windowOf: (model) => picker.installed.get(model) ?? 0,
});
const chatList = new ChatList({ open: openSaved, rename: renameChat, remove: removeChat, stateOf });
let openings = 0; // Counts them, so that a chat that is slow to load does not replace a later choice.

/** @param {string} name If it is not installed, the best guess is taken. */
function chooseModel(name = conversation.chat.model) {
  if (!picker.hasLoaded) return;
  const guesses = [name, picker.preferred, localStorage.model, ...picker.installed.keys()];
  const chosen = guesses.find((guess) => picker.installed.has(guess)) ?? "";
  conversation.chat.model = chosen;
  if (chosen) localStorage.model = chosen;
  byId("open-models", HTMLElement).textContent = chosen || "Choose a model";
  conversation.showState();
}

/** @param {import("./attachments.js").Draft} draft */
function send(draft) {
  if (!conversation.chat.model) attempt(openModels);
  if (!conversation.chat.model || conversation.busy) return false;
  conversation.send(draft);
  return true;
}

/** @param {boolean} open */
function showSidebar(open) {
  byId("sidebar", HTMLElement).classList.toggle("open", open);
  byId("menu", HTMLElement).setAttribute("aria-expanded", String(open));
}

function showAddress() {
  history.replaceState(null, "", conversation.chat.revision > 0 ? `#${conversation.chat.id}` : location.pathname);
}

function onChatsChanged() {
  showAddress();
  chatList.refresh();
}

/** @param {Chat} chat */
function openChat(chat) {
  openings++;
  conversation.show(chat);
  chooseModel();
  showSidebar(false);
  composer.focus();
  showAddress();
  chatList.mark();
}

function newChat() {
  openChat(new Chat(conversation.chat.model, JSON.parse(localStorage.settings ?? "{}")));
}

/** @param {string} id */
async function openSaved(id) {
  const opening = ++openings;
  const chat = conversation.answering(id) ?? (await Chat.load(id));
  if (opening === openings) openChat(conversation.answering(id) ?? chat);
}

/** @param {string} id */
function stateOf(id) {
  return { current: id === conversation.chat.id, busy: Boolean(conversation.answering(id)) };
}

/**
 * @param {string} id
 * @param {string} title
 */
async function renameChat(id, title) {
  const chat = id === conversation.chat.id ? conversation.chat : conversation.answering(id) ?? (await Chat.load(id));
  chat.title = title;
  await chat.save();
  onChatsChanged();
}

/** @param {string} id */
async function removeChat(id) {
  const answering = conversation.answering(id);
  if (answering) await conversation.stop(answering);
  if (id === conversation.chat.id) newChat();
  await Chat.remove(id);
  onChatsChanged();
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
picker.dialog.onclose = () => composer.focus();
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

window.onhashchange = () => location.hash && attempt(() => openSaved(location.hash.slice(1)));
window.onfocus = () => chatList.refresh(); // Another window, or `coppice chat`, may have saved one.

const firstId = location.hash.slice(1);
newChat();
if (firstId) attempt(() => openSaved(firstId));
chatList.refresh();
attempt(async () => {
  await picker.refresh();
  chooseModel();
  if (picker.installed.size === 0 && !firstId) picker.dialog.showModal();
});
