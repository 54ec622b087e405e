// One position of an export under the sliders' values, in the form that Python's `candidates_view` gives.

import { count, marked, percent, plural } from "../js/lib/format.js";
import * as sampler from "./sampler.js";

const { draw, entropy, max, runStages, softmax, sum, topIds } = sampler;

/** @param {string} base64 */
const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

/** @param {number} value */
function number(value) {
  if (!Number.isFinite(value)) return value < 0 ? "-∞" : "∞";
  return Math.abs(value) < 1e6 ? value.toFixed(2) : value.toExponential(2);
}

/**
 * @param {Float64Array} values
 * @param {number} top
 */
const bestFirst = (values, top) => topIds(values, top).sort((a, b) => values[b] - values[a] || a - b);

/**
 * The model's `best` tokens, then those of `also` and a few that the sampler lifts from further down.
 * @param {number[]} best
 * @param {Float64Array} logits
 * @param {Float64Array} probs The sampler's.
 * @param {number[]} also
 */
function shownTokens(best, logits, probs, also) {
  const ofBest = best.map((id) => probs[id]);
  const floor = Math.max(Math.max(...ofBest) / 4, Math.min(...ofBest)) * (1 + 1e-9);
  const lifted = bestFirst(probs, best.length).filter((id) => probs[id] > floor);
  const room = Math.max(Math.floor(best.length / 3), also.length, 1);
  const extra = [...new Set([...also, ...lifted])].filter((id) => !best.includes(id)).slice(0, room);
  return [...best, ...extra.sort((a, b) => logits[b] - logits[a])];
}

/**
 * The ends of the scale that these columns share. Bars leave room, so that the model's stand still as a slider moves.
 * @param {string} shape
 * @param {number[][]} columns
 */
function endsOf(shape, ...columns) {
  const [before, after = []] = columns.map((values) => values.filter(Number.isFinite));
  if (shape === "bar") return [0, Math.max(Math.min(2 * Math.max(...before), 1), ...after)];
  const high = Math.max(...before, ...after);
  return [Math.min(...before, ...after, high - 1), high];
}

/**
 * @param {number[]} values
 * @param {string} shape
 * @param {number[]} ends
 * @returns {Api.CandidateCell[]}
 */
function cellsOf(values, shape, [low, high]) {
  return values.map((value) => ({
    text: shape === "bar" ? percent(value) : number(value),
    value: Number.isFinite(value) ? value : null,
    size: Number.isFinite(value) ? (value - low) / (high - low || 1) : null,
  }));
}

/**
 * The cell of the row for all the other tokens.
 * @param {number} prob
 * @param {string} scale
 * @returns {Api.CandidateCell}
 */
function othersCell(prob, scale) {
  if (scale === "logit") return { text: `${percent(prob)} together`, value: null, size: null };
  const value = scale === "prob" ? prob : Math.log(prob);
  return { text: scale === "prob" ? percent(prob) : number(value), value, size: null };
}

/**
 * Decodes a position's logits once. The function that it returns runs the sampler with the sliders' `values`.
 * @param {Api.ReportData} data
 * @param {number} position
 * @returns {(values: Record<string, number>) => {view: Api.CandidatesView | null, lines: string[]}}
 */
export function livePosition(data, position) {
  const { labels, scale } = data;
  const at = data.positions[position];
  const [live, recorded] = [/** @type {Api.LivePosition} */ (at.live), /** @type {Api.CandidatesView} */ (at.view)];
  const { stages, breakerIds } = data.samplers[at.sampler];
  const { buffer } = bytesOf(live.logits);
  const logits = Float64Array.from(
    buffer.byteLength === 4 * labels.length ? new Float32Array(buffer) : new Float64Array(buffer),
  );
  const [rawProbs, best] = [softmax(logits), bestFirst(logits, data.top)];
  const allowed = live.mask && bytesOf(live.mask.allowed);
  const masked = allowed
    ? logits.map((logit, id) => (allowed[id >> 3] & (128 >> (id & 7)) ? logit : -Infinity))
    : logits;
  const history = data.tokens.slice(0, position).map((token) => token.id);
  const context = { history, promptLength: live.promptLength, eosIds: live.eosIds, breakerIds, coin: live.coin };
  const written = data.tokens[position]?.id;

  /** @param {Record<string, number>} values */
  function run(values) {
    const on = stages
      .filter(({ slider }) => !data.sliders.some(({ name, off }) => name === slider && values[name] === off))
      .map((stage) =>
        stage.slider ? { ...stage, options: { ...stage.options, value: values[stage.slider] } } : stage,
      );
    /** @type {Record<string, any>} */
    const functions = sampler;
    const chain = on.map((stage) => /** @type {[JsStage, object]} */ ([functions[stage.function], stage.options]));
    const titles = on.map(({ label, options: { value } }) => (typeof value === "number" ? `${label} ${value}` : label));
    const results = runStages(masked, chain, context);
    // `results[0]` is what the constraint left.
    const names = [live.mask?.label, ...on.map((stage) => stage.label)];
    const guessed = live.isLogprobs ? on.find((stage) => stage.readsSign) : undefined;
    const estimateReason =
      guessed && `The ${guessed.label} depends on the model's own logits, and only log-probabilities are known.`;
    return { results, names, titles: live.mask ? [live.mask.label, ...titles] : titles, estimateReason };
  }

  /** @param {number} picked */
  function drawSentence(picked) {
    const opening = `With these settings the random number ${live.number?.toFixed(3)}`;
    if (written === undefined) return `${opening} picks “${labels[picked]}”.`;
    if (picked === written) return `${opening} still picks “${labels[picked]}”.`;
    return `${opening} picks “${labels[picked]}”, not “${labels[written]}”. The run's text stays as it was written.`;
  }

  return (values) => {
    const { results, names, titles, estimateReason } = run(values);
    /** @param {string} sentence */
    const markedSentence = (sentence) => (estimateReason ? `Estimate: ${sentence}` : sentence);
    const empty = results.findIndex((result) => max(result) === -Infinity);
    if (empty >= 0) return { view: null, lines: [markedSentence(`No token is left after ${names[empty]}.`)] };
    const processed = results[results.length - 1];
    const probs = softmax(processed);
    const picked = live.number === null ? null : draw(probs, live.number);
    const chosen = written ?? picked;
    const ids = shownTokens(
      best,
      logits,
      probs,
      [...new Set([chosen, picked])].filter((id) => id !== null),
    );
    const survivors = processed.filter((logit) => logit > -Infinity).length;

    /** @param {Float64Array} all */
    const shown = (all) => ids.map((id) => all[id]);
    /** @param {Float64Array} ownLogits @param {Float64Array} ownProbs */
    const scaled = (ownLogits, ownProbs) =>
      scale === "logit" ? shown(ownLogits) : shown(ownProbs).map((prob) => (scale === "prob" ? prob : Math.log(prob)));
    const [before, after] = [scaled(logits, rawProbs), scaled(processed, probs)];
    const shape = scale === "prob" ? "bar" : "dot";
    const ends = endsOf(shape, before, after);
    const cells = {
      logit: cellsOf(shown(logits), "dot", endsOf("dot", shown(logits))),
      model: cellsOf(before, shape, ends),
      sampler: cellsOf(after, shape, ends),
    };
    /** @type {Omit<Api.ChartRow, "text">[]} */
    const rows = ids.map((id, place) => {
      const stage = logits[id] === -Infinity ? -1 : results.findIndex((result) => result[id] === -Infinity);
      const ahead = () => logits.filter((logit, other) => logit > logits[id] || (logit === logits[id] && other < id));
      const rank = place < best.length ? undefined : 1 + ahead().length;
      return { id, label: labels[id], rank, cut_by: stage < 0 ? null : `cut by ${names[stage]}` };
    });
    if (ids.length < labels.length) {
      /** @param {Float64Array} all */
      const rest = (all) => sum(ids.reduce((others, id) => others.fill(0, id, id + 1), all.slice()));
      const areCut = survivors === shown(processed).filter(Number.isFinite).length;
      rows.push({ id: null, label: plural(labels.length - ids.length, "other"), cut_by: areCut ? "cut" : null });
      cells.logit.push({ text: "", value: null, size: null });
      cells.model.push(othersCell(rest(rawProbs), scale));
      cells.sampler.push(othersCell(rest(probs), scale));
    }
    rows.forEach(({ cut_by }, place) => {
      if (cut_by) cells.sampler[place] = { text: cut_by, value: scale === "prob" ? 0 : null, size: null };
    });
    for (const cell of cells.sampler) cell.text = marked(cell.text, Boolean(estimateReason));

    /** @param {Float64Array} all */
    const bits = (all) => (entropy(all) / Math.LN2).toFixed(2);
    const note = titles.join(", then ") || "every stage is off";
    const title = estimateReason ? "Sampler estimate" : "After the sampler";
    const view = {
      rows: rows.map((row, place) => ({
        ...row,
        text: `${row.label}: model ${cells.model[place].text}, sampler ${cells.sampler[place].text}`,
      })),
      columns: recorded.columns.map((column) => ({
        ...column,
        ...(column.name === "sampler" && { title, note }),
        cells: cells[column.name],
      })),
      chosen,
      mark: recorded.mark,
      summary:
        (estimateReason ? `The sampler's figures are an estimate (≈). ${estimateReason} ` : "") +
        `${count(survivors)} of ${plural(labels.length, "token")} ${survivors === 1 ? "survives" : "survive"}. ` +
        `Entropy ${bits(rawProbs)} bits from the model, ${bits(probs)} from the sampler.`,
    };
    return { view, lines: picked === null ? [] : [markedSentence(drawSentence(picked))] };
  };
}
