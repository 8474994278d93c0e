// Starts the playground: asks for the model, and connects the tabs.

import { showModelCard } from "./about.js";
import { call, server, useToken, watchServer } from "./api.js";
import { arrowKeysMove, byId, say } from "./dom.js";
import { FillTab } from "./fill.js";
import { VariantsTab, WriteTab } from "./lists.js";
import { SurpriseTab } from "./surprise.js";

const main = document.querySelector("main");
const tabList = document.querySelector("[role=tablist]");

let tabs = null;
let current = "fill";

function select(name) {
  current = name;
  for (const button of tabList.children) {
    const panel = byId(button.getAttribute("aria-controls"));
    panel.hidden = panel.id !== name;
    button.ariaSelected = !panel.hidden;
    button.tabIndex = panel.hidden ? -1 : 0;
  }
  if (name === "fill") tabs.fill.refresh();
  else tabs[name]?.enter(tabs.fill.text);
}

function openInFill(text) {
  select("fill");
  tabs.fill.open(text);
}

function showModel(model) {
  document.title = `${model.name} · MaskGAN playground`;
  byId("model-name").textContent = model.name;
  const menu = byId("label");
  const chosen = menu.value;
  menu.replaceChildren(new Option("any", ""), ...model.labels.map((label) => new Option(label, label)));
  if (model.labels.includes(chosen)) menu.value = chosen;
  byId("label-choice").hidden = !model.labels.length;
  showModelCard(model);
}

/** Runs at the start, and again whenever the server is back, as it may have another model by then. */
async function connect() {
  let model;
  try {
    model = await call("v1/model");
  } catch (error) {
    if (error.status !== 0 && error.status !== 401) say(byId("start-error"), error.message);
    return false;
  }
  showModel(model);
  tabs ??= {
    fill: new FillTab(model),
    write: new WriteTab(model, openInFill),
    variants: new VariantsTab(openInFill),
    surprise: new SurpriseTab(),
  };
  tabs.fill.model = model;
  say(byId("start-error"), "");
  byId("unlock").hidden = true;
  main.hidden = false;
  select(current);
  return true;
}

/** A link may end in #token=SECRET. Browsers send that part to no server. */
function takeTokenFromLink() {
  const token = location.hash.match(/^#token=(.+)$/)?.[1];
  if (!token) return;
  useToken(token);
  history.replaceState(null, "", location.pathname);
}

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
byId("unlock").addEventListener("submit", async (event) => {
  event.preventDefault();
  useToken(byId("token").value);
  const isOpen = await connect();
  say(byId("token-error"), isOpen || !byId("stopped").hidden ? "" : "That is not this server's token.");
});
byId("label").addEventListener("change", () => tabs[current]?.refresh());
arrowKeysMove(tabList, "[role=tab]");
for (const type of ["focusin", "click"]) {
  tabList.addEventListener(type, ({ target }) => {
    const name = target.getAttribute("aria-controls");
    if (name && name !== current) select(name);
  });
}

takeTokenFromLink();
watchServer();
connect();
