// The Model tab: the model card.

import { byId, element } from "./dom.js";

const STAGES = {
  pretrained: "Its publisher alone",
  lm: "Predicting the next word",
  mle: "Filling blanks",
  gan: "Filling blanks, then against a judge",
};
const SOURCES = {
  text: "Plain text",
  csv: "A table",
  tsv: "A table",
  xlsx: "A workbook",
  parquet: "A table",
  json: "JSON records",
  jsonl: "JSON records",
  imdb: "IMDB film reviews",
  ptb: "The Penn Treebank",
  demo: "The built-in demo text",
};

const MOST_LABELS = 12;
const UNDESCRIBED = "To say here what the text was, give --description to maskgan train or maskgan export.";

const count = (value) => (typeof value === "number" ? value.toLocaleString("en") : undefined);

function section(title, ...content) {
  return element("section", { className: "sheet padded" }, element("h2", {}, title), ...content);
}

const paragraph = (text) => element("p", { dir: "auto" }, text);

/** Each row has a name, a value, and what it means. Those whose value is not known are left out. */
function details(...rows) {
  const row = ([name, value, meaning]) => {
    const explained = element("dd", { className: "hint" }, meaning);
    return element("div", {}, element("dt", {}, name), element("dd", { dir: "auto" }, value), explained);
  };
  return element("dl", {}, ...rows.filter(([, value]) => value).map(row));
}

function originOf({ pretrained, stage }) {
  if (stage === "pretrained")
    return `This is ${pretrained ?? "a published model"} as published, with no further training.`;
  if (!pretrained) return "It has learnt everything that it knows from its training text.";
  return `It started from the published model ${pretrained}, and was then tuned on its training text.`;
}

function listOf(items, most = Infinity) {
  if (!Array.isArray(items)) return "";
  return items.slice(0, most).join(", ") + (items.length > most ? ` and ${count(items.length - most)} more` : "");
}

function trainingText({ labels, data: { kind, records, tokens } }) {
  const source = Object.hasOwn(SOURCES, kind) ? SOURCES[kind] : typeof kind === "string" && kind;
  return details(
    ["Labels", listOf(labels, MOST_LABELS), "Its classes. Choose one at the top to get text of that class."],
    ["Read from", source, "The form in which the text was given."],
    ["Records", count(records), "Separate texts, such as lines or rows. Some were held out, to measure the model."],
    ["Tokens", count(tokens), "The words and marks, or the smaller units, that it was trained on."],
  );
}

function itself(model) {
  const inherited = model.pretrained ? ` Nearly all of this comes from ${model.pretrained}.` : "";
  const units = model.unit === "words" ? "words and marks, or pieces of words" : "letters or other small units";
  return details(
    ["Trained by", STAGES[model.stage], "The last stage of its training."],
    ["Weights", count(model.weights), `The numbers in which it holds what it has learnt.${inherited}`],
    ["Tokenizer", model.tokenizer, `How it cuts a text into tokens, which here are ${units}.`],
    ["Vocabulary", count(model.vocabulary_size), "How many different tokens it can write."],
    ["Window", `${model.window} tokens`, "How much text it reads at a time. What lies further off has no effect."],
    ["Reads ahead", model.reads_ahead ? "Yes" : "No", "Whether it reads the text after a blank before it guesses."],
  );
}

export function showModelCard(model) {
  const { description, quality_in_words: quality } = model;
  const sentences = quality.length ? quality : ["This model has not been measured."];
  const text = trainingText(model);
  const words = listOf(model.data.common_words);
  const common = words && `Common words of that text, leaving out names: ${words}.`;
  const advice = !description && model.stage !== "pretrained" && UNDESCRIBED;
  const sections = [
    section("What it is", ...[description, originOf(model), common, advice].filter(Boolean).map(paragraph)),
    section("How good it is", ...sentences.map(paragraph)),
    section("The model", itself(model)),
  ];
  if (model.stage !== "pretrained") {
    sections.push(section("Its training text", text.children.length ? text : paragraph("The model does not say.")));
  }
  byId("details").replaceChildren(...sections);
}
