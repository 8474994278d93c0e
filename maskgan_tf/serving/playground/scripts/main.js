// Starts the playground: asks for the model, and connects the tabs.

import { showModelCard } from "./about.js";
import { call, keepToken, offerTokens, server, watchServer } from "./api.js";
import { Notice, arrowKeysMove, byId, say } from "./dom.js";
import { FillTab } from "./fill.js";
import { MarkedText } from "./marked_text.js";
import { ProofreadTab } from "./proofread.js";
import { clearSaved, load, save, storage } from "./storage.js";
import { VariantsTab } from "./variants.js";
import { WriteTab } from "./write.js";

const main = document.querySelector("main");
const tabList = document.querySelector("[role=tablist]");
const labelMenu = byId("label");
const startNotice = new Notice(byId("start-notice"));

let model = null;
let tabs = null;
let current = load("tab") ?? "fill";

function select(name) {
  current = name;
  save("tab", name);
  showCurrentTab();
  tabs[name]?.enter();
}

function showCurrentTab() {
  for (const button of tabList.children) {
    const panel = byId(button.getAttribute("aria-controls"));
    panel.hidden = panel.id !== current;
    button.ariaSelected = !panel.hidden;
    button.tabIndex = panel.hidden ? -1 : 0;
  }
}

function makeTabs() {
  const fill = new FillTab();
  const fillText = () => new MarkedText(fill.result, [], fill.marked.file);
  const openInFill = (text) => {
    select("fill");
    fill.open(new MarkedText(text));
  };
  return {
    fill,
    proofread: new ProofreadTab(fillText),
    write: new WriteTab(model, openInFill),
    variants: new VariantsTab(fillText, openInFill),
  };
}

function showModel() {
  document.title = `${model.name} · MaskGAN playground`;
  byId("model-name").textContent = model.name;
  labelMenu.replaceChildren(new Option("any", ""), ...model.labels.map((label) => new Option(label, label)));
  if (model.labels.includes(load("label"))) labelMenu.value = load("label");
  byId("label-choice").hidden = !model.labels.length;
  for (const node of document.querySelectorAll("[data-unit]")) node.textContent = model.unit;
  showModelCard(model);
}

function tellTabs() {
  for (const tab of Object.values(tabs)) tab.use(model, labelMenu.value || undefined);
}

/** Runs at the start, and again whenever the server may have another model. Returns the refusal, if there is one. */
async function connect() {
  let card;
  try {
    card = await call("v1/model");
  } catch (error) {
    startNotice.show(error.status === 0 || error.status === 401 ? "" : error.message, "Try again", connect);
    return error;
  }
  keepToken();
  const isFirst = !model;
  const isNew = JSON.stringify(card) !== JSON.stringify(model);
  model = card;
  startNotice.show("");
  say(byId("token-error"), "");
  byId("unlock").hidden = true;
  main.hidden = false;
  if (isNew) {
    showModel();
    tabs ??= makeTabs();
    tellTabs();
  }
  showCurrentTab();
  for (const tab of new Set([tabs[current], tabs.write, tabs.variants])) tab?.retry();
  if (isFirst) tabs[current]?.resume?.();
  return null;
}

/** Tries the tokens in turn, and says so if the server takes none. */
async function unlock(tokens, sentence) {
  offerTokens(tokens);
  if ((await connect())?.status === 401) say(byId("token-error"), sentence);
}

/** A link may end in #token=SECRET. Browsers send that part to no server. Returns whether this one does. */
function takeTokenFromLink() {
  const written = location.hash.match(/^#token=(.+)$/)?.[1];
  if (!written) return false;
  history.replaceState(null, "", location.pathname + location.search);
  // The browser writes < as %3C, but leaves a token's own % as it is.
  const decoded = written.replace(/%([\da-f]{2})/gi, (_, code) => String.fromCharCode(parseInt(code, 16)));
  unlock([decoded, written], "The token in that link is not this server's.");
  return true;
}

function listenToServer() {
  server.addEventListener("stopped", () => (byId("stopped").hidden = false));
  server.addEventListener("back", () => {
    byId("stopped").hidden = true;
    connect();
  });
  server.addEventListener("locked", () => {
    main.hidden = true;
    byId("unlock").hidden = false;
    byId("token").focus();
  });
  byId("unlock").addEventListener("submit", (event) => {
    event.preventDefault();
    unlock([byId("token").value], "That is not this server's token.");
  });
  addEventListener("hashchange", takeTokenFromLink);
  // A page that is out of sight does not watch the server, which may have been restarted meanwhile.
  document.addEventListener("visibilitychange", () => document.hidden || main.hidden || connect());
}

function listenToUser() {
  labelMenu.addEventListener("change", () => {
    save("label", labelMenu.value);
    tellTabs();
    tabs[current]?.retry();
  });
  arrowKeysMove(tabList, "[role=tab]");
  for (const type of ["focusin", "click"]) {
    tabList.addEventListener(type, ({ target }) => {
      const name = target.getAttribute("aria-controls");
      if (name && name !== current) select(name);
    });
  }
  // Left to itself, the browser would leave the page to show a file that is dropped on it.
  addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  addEventListener("drop", (event) => {
    const [file] = event.dataTransfer.files;
    if (!file) return;
    event.preventDefault();
    if (main.hidden) return;
    if (current !== "proofread") select("fill");
    tabs[current].openFile(file);
  });
  byId("clear").addEventListener("click", () => {
    if (!confirm("Clear your texts, choices and results from this browser? This cannot be undone.")) return;
    clearSaved();
    location.reload();
  });
  storage.addEventListener("full", () => (byId("unsaved").hidden = false));
  storage.addEventListener("kept", () => (byId("unsaved").hidden = true));
}

listenToServer();
listenToUser();
watchServer();
if (!takeTokenFromLink()) connect();
