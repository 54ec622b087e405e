// The sampler in JavaScript. The HTML export runs it, and `--code js` prints the functions that its settings need.
// Tests hold it to the Python sampler. A stage takes logits, its options and the context, and returns new logits.

/**
 * Sums within this of a threshold count as on it, so that 0.5 + 0.3 reaches 0.8 as it does on paper.
 */
const ROUNDING = 1e-12;

/** @param {Float64Array} values */
export function max(values) {
  let best = -Infinity;
  for (let id = 0; id < values.length; id++) best = Math.max(best, values[id]);
  return best;
}

/** @param {Float64Array} values */
export function sum(values) {
  let total = 0;
  for (let id = 0; id < values.length; id++) total += values[id];
  return total;
}

/** @param {Float64Array} logits */
export function softmax(logits) {
  const best = max(logits);
  const probs = new Float64Array(logits.length);
  for (let id = 0; id < probs.length; id++) probs[id] = Math.exp(logits[id] - best);
  const total = sum(probs);
  for (let id = 0; id < probs.length; id++) probs[id] /= total;
  return probs;
}

/**
 * In nats.
 * @param {Float64Array} probs
 */
export function entropy(probs) {
  let total = 0;
  for (let id = 0; id < probs.length; id++) if (probs[id] > 0) total -= probs[id] * Math.log(probs[id]);
  return total;
}

/**
 * The ids of the `count` largest values. Among equals the lower id wins.
 * @param {Float64Array} values
 * @param {number} count
 */
export function topIds(values, count) {
  const last = values.toSorted().at(-Math.min(count, values.length)) ?? Infinity;
  /** @type {number[][]} */
  const [above, equal] = [[], []];
  for (let id = 0; id < values.length; id++) if (values[id] >= last) (values[id] > last ? above : equal).push(id);
  return count > 0 ? above.concat(equal).slice(0, count) : [];
}

/**
 * @param {Float64Array} logits
 * @param {(logit: number, id: number) => unknown} stays
 */
function keep(logits, stays) {
  return logits.map((logit, id) => (stays(logit, id) ? logit : -Infinity));
}

/**
 * @param {Float64Array} logits
 * @param {number} count
 */
function keepBest(logits, count) {
  const result = new Float64Array(logits.length).fill(-Infinity);
  for (const id of topIds(logits, count)) result[id] = logits[id];
  return result;
}

/**
 * @param {Float64Array} logits
 * @param {Iterable<number>} ids
 */
function ban(logits, ids) {
  const result = logits.slice();
  for (const id of ids) result[id] = -Infinity;
  return result;
}

/** @type {JsStage<{value: [id: number, bias: number | "-inf"][]}>} */
export function logitBias(logits, { value: biases }) {
  const result = logits.slice();
  for (const [id, bias] of biases) result[id] += bias === "-inf" ? -Infinity : bias;
  return result;
}

/** @type {JsStage<{value: number, window?: number}>} */
export function repetitionPenalty(logits, { value: penalty, window = 0 }, { history }) {
  const result = logits.slice();
  // Once for each distinct token, and downwards whichever its sign.
  for (const id of history.slice(-window)) result[id] = logits[id] > 0 ? logits[id] / penalty : logits[id] * penalty;
  return result;
}

/**
 * Takes `amount(count)` from each token that the text holds.
 * @param {Float64Array} logits
 * @param {CountOptions} options
 * @param {JsContext} context
 * @param {(count: number) => number} amount
 */
function penaliseCounts(logits, { window = 0, countsPrompt, addsBelowZero }, { history, promptLength }, amount) {
  const counts = new Map();
  for (const id of history.slice(countsPrompt ? 0 : promptLength).slice(-window)) {
    counts.set(id, (counts.get(id) ?? 0) + 1);
  }
  const result = logits.slice();
  // addsBelowZero is the frequency-sign bug, which one engine has.
  for (const [id, count] of counts) result[id] -= amount(count) * (addsBelowZero && logits[id] < 0 ? -1 : 1);
  return result;
}

/** @type {JsStage<CountOptions>} */
export function frequencyPenalty(logits, options, context) {
  return penaliseCounts(logits, options, context, (count) => options.value * count);
}

/** @type {JsStage<CountOptions>} */
export function presencePenalty(logits, options, context) {
  return penaliseCounts(logits, options, context, () => options.value);
}

/** @type {JsStage<{value: number, base: number, allowedLength: number, window: number}>} */
export function dryMultiplier(logits, { value: multiplier, base, allowedLength, window }, { history, breakerIds }) {
  const seen = window < 0 ? history : history.slice(Math.max(history.length - window, 0));
  const [breakers, last] = [new Set(breakerIds), seen.length - 1];
  const longest = new Map(); // For each token, the longest repeat that it would extend.
  seen.forEach((id, at) => {
    let length = 0;
    while (length < at && seen[at - 1 - length] === seen[last - length] && !breakers.has(seen[last - length])) length++;
    if (length >= allowedLength && !breakers.has(id)) longest.set(id, Math.max(length, longest.get(id) ?? 0));
  });
  const result = logits.slice();
  for (const [id, length] of longest) result[id] -= Math.min(multiplier * base ** (length - allowedLength), 1e30);
  return result;
}

/** @type {JsStage} */
export function noRepeatNgramSize(logits, { value: size }, { history }) {
  const ending = history.slice(Math.max(history.length - size + 1, 0));
  return ban(
    logits,
    history.filter((_, at) => at >= size - 1 && ending.every((id, place) => id === history[at - size + 1 + place])),
  );
}

/** @type {JsStage} */
export function minNewTokens(logits, { value: minimum }, { history, promptLength, eosIds }) {
  return history.length - promptLength < minimum ? ban(logits, eosIds) : logits;
}

/** @type {JsStage} */
export function minLength(logits, { value: minimum }, { history, eosIds }) {
  return history.length < minimum ? ban(logits, eosIds) : logits;
}

/** @type {JsStage<{value: number, floor?: number}>} */
export function temperature(logits, { value, floor = 0 }) {
  const divisor = value && Math.max(value, floor);
  return divisor < 1e-30 ? keepBest(logits, 1) : logits.map((logit) => logit / divisor); // 0 means greedy.
}

/** @type {JsStage<{value: number, keepsTies?: boolean}>} */
export function topK(logits, { value: k, keepsTies }) {
  if (!keepsTies) return keepBest(logits, k);
  const last = logits.toSorted()[Math.max(logits.length - k, 0)];
  return keep(logits, (logit) => logit >= last);
}

/** @type {JsStage<{value: number, mustExceed?: boolean}>} */
export function topP(logits, { value: p, mustExceed }, { massLeft = 1 }) {
  let [count, mass] = [0, 0];
  for (const prob of softmax(logits).sort().reverse()) {
    count++; // The token that crosses p stays.
    mass += prob * massLeft;
    if (mustExceed ? mass > p + ROUNDING : mass >= p - ROUNDING) break;
  }
  return keepBest(logits, count);
}

/** @type {JsStage<{value: number, leavesMass?: boolean}>} */
export function minP(logits, { value: p, leavesMass }, context) {
  const floor = max(logits) + Math.log(p) - ROUNDING;
  // One engine does not renormalise after this cut, so its nucleus is measured against the mass from before.
  if (leavesMass) context.massLeft = 1 - sum(softmax(logits).filter((_, id) => logits[id] < floor));
  return keep(logits, (logit) => logit >= floor);
}

/** @type {JsStage} */
export function typicalP(logits, { value: p }) {
  const [probs, best] = [softmax(logits), max(logits)];
  const offset = -Math.log(max(probs)) - entropy(probs);
  const distance = logits.map((logit) => Math.abs(best - logit + offset)); // Of its surprisal from the entropy.
  const nearestFirst = Uint32Array.from(logits.keys()).sort((a, b) => distance[a] - distance[b] || 0);
  let mass = 0;
  const last = nearestFirst.find((id) => (mass += probs[id]) >= p - ROUNDING);
  return last === undefined ? logits : keep(logits, (_, id) => distance[id] <= distance[last]);
}

/** @type {JsStage} */
export function epsilonCutoff(logits, { value: epsilon }) {
  const [probs, best] = [softmax(logits), max(logits)];
  return keep(logits, (logit, id) => probs[id] >= epsilon - ROUNDING * epsilon || logit === best);
}

/** @type {JsStage} */
export function etaCutoff(logits, { value: eta }, context) {
  const value = Math.min(eta, Math.sqrt(eta) * Math.exp(-entropy(softmax(logits))));
  return epsilonCutoff(logits, { value }, context);
}

/** @type {JsStage} */
export function topNSigma(logits, { value: n }) {
  const alive = logits.filter((logit) => logit > -Infinity);
  const mean = sum(alive) / alive.length;
  const floor = max(alive) - n * Math.sqrt(sum(alive.map((logit) => (logit - mean) ** 2)) / alive.length);
  return keep(logits, (logit) => logit >= floor);
}

/** @type {JsStage<{value: number, threshold: number}>} */
export function xtcProbability(logits, { value: chance, threshold }, { coin = Math.random() }) {
  if (coin >= chance) return logits;
  const likely = softmax(logits).filter((prob, id) => prob >= threshold && logits[id] > -Infinity).length;
  return ban(logits, topIds(logits, likely - 1)); // Of the likely tokens, only the weakest stays.
}

/**
 * The logits after each stage in turn, the model's own first.
 * @param {ArrayLike<number>} logits
 * @param {[stage: JsStage<any>, options: object][]} stages
 * @param {JsContext} context
 */
export function runStages(logits, stages, context) {
  /** @type {Float64Array[]} */
  const results = [Float64Array.from(logits)];
  const shared = { ...context };
  for (const [stage, options] of stages) results.push(stage(results[results.length - 1], options, shared));
  return results;
}

/**
 * The token that a number in [0, 1) picks from the probabilities laid end to end, largest first.
 * @param {Float64Array} probs
 * @param {number} number
 */
export function draw(probs, number) {
  const ranked = probs.filter((prob) => prob > 0);
  const target = number * sum(ranked.sort().reverse());
  let [place, end] = [0, ranked[0]];
  while (end <= target && place < ranked.length - 1) end += ranked[++place];
  let equalsBefore = place - ranked.indexOf(ranked[place]);
  return probs.findIndex((prob) => prob === ranked[place] && equalsBefore-- === 0);
}
