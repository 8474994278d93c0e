// The Model tab: the model card.

import { byId, element } from "./dom.js";

const STAGES = {
  pretrained: "Its publisher alone",
  lm: "Predicting the next word",
  mle: "Filling blanks",
  gan: "Filling blanks, then against a judge",
};

const count = (value) => (typeof value === "number" ? value.toLocaleString("en") : undefined);

function section(title, ...content) {
  return element("section", { className: "sheet padded" }, element("h2", {}, title), ...content);
}

/** Leaves out the details that are not known. */
function details(values) {
  const known = Object.entries(values).filter(([, value]) => value);
  const row = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", { dir: "auto" }, value));
  return element("dl", {}, ...known.map(row));
}

export function showModelCard(model) {
  const { data, quality_in_words: quality } = model;
  const sentences = quality.length ? quality : ["This model has not been measured."];
  const text = details({ Kind: data.kind, Records: count(data.records), Tokens: count(data.tokens) });
  const itself = details({
    "Trained by": STAGES[model.stage],
    Weights: count(model.weights),
    Tokenizer: model.tokenizer,
    Vocabulary: count(model.vocabulary_size),
    Window: `${model.window} ${model.unit === "letters" ? "letters" : "tokens"}`,
    "Reads the text after a blank": model.reads_ahead ? "Yes" : "No",
    Labels: model.labels.length > 12 ? count(model.labels.length) : model.labels.join(", "),
  });
  byId("details").replaceChildren(
    section("How good it is", ...sentences.map((sentence) => element("p", {}, sentence))),
    section("The model", itself),
    section("Its training text", text.children.length ? text : element("p", {}, "The model does not say.")),
  );
}
