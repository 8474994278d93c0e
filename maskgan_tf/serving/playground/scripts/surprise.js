// Colouring words by how little the model expected them.

import { percent, quoted } from "./dom.js";

// Colour starts at a probability of 1 in 8, and is at half strength at 1 in 32,768. It never reaches its full strength,
// so that of two very unlikely words the worse one still looks worse.
const COOL_BITS = 3;
const HALF_BITS = 15;

/** The `heat` and the `title` of a word, which has a `probability`, and says whether it is `known`. */
export function surpriseOf({ text, probability, known }) {
  const excess = Math.max(-Math.log2(probability) - COOL_BITS, 0) / (HALF_BITS - COOL_BITS);
  const heat = 1 - 1 / (1 + excess ** 2);
  const sentence = known
    ? `The model gives ${quoted(text)} a chance of ${chance(probability)} here.`
    : `The model does not know ${quoted(text)}, and gives it a chance of ${chance(probability)} here.`;
  return { heat, title: sentence };
}

function chance(probability) {
  if (probability >= 0.01) return percent(probability);
  if (probability < 1e-9) return "less than 1 in a billion";
  return `1 in ${Number((1 / probability).toPrecision(2)).toLocaleString("en")}`;
}
