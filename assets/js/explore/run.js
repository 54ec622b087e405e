// A run: a tree of tokens, the text in view, and the sampler. `saved` is exactly what a file or a link holds.

import { constraintOf, NO_CONSTRAINT } from "../lib/controls/constraint_settings.js";
import { same } from "../lib/same.js";
import { lastTurns, turnsInView } from "./turns.js";

/**
 * Whether there is more to a run than its first prompt.
 * @param {SavedRun} saved
 */
export const holdsWork = (saved) => saved.nodes.some((node) => node.how !== "prompt" || node.conversation);

export class Run {
  /** @type {number[]} */
  #path = [];
  /** The last node before the reply that the present constraint is for. @type {number | undefined} */
  #replyAfter;

  /**
   * @param {SavedRun} saved
   * @param {TokenLabels} labels
   */
  constructor(saved, labels) {
    this.saved = saved;
    this.labels = labels;
    /** @type {Map<number, Api.Rating | null>} By node index, and null for a token without a score. They are not saved. */
    this.ratings = new Map();
  }

  /**
   * @param {object} options
   * @param {Api.ModelDetails} options.model
   * @param {Prompt} options.prompt
   * @param {number[]} options.ids
   * @param {Turn[]} [options.turns]
   * @param {TokenLabels} options.labels
   * @param {Sampler} options.sampler
   * @param {number} options.top
   * @param {ChartOptions["scale"]} options.scale
   */
  static begin({ model, prompt: { earlier, ...last }, ids, turns, labels, sampler, top, scale }) {
    /** @type {RunNode[]} */
    const nodes = ids.map((id, index) => ({ id, parent: index - 1, how: "prompt" }));
    const place = { leaf: ids.length - 1, selected: ids.length };
    // The prompt that a run keeps is its first message. `turns` hold the others.
    const first = earlier?.find((message) => message.role === "user");
    const prompt = first ? { ...last, text: first.content, reply: undefined } : last;
    const { name, fingerprint, vocab_size } = model;
    const saved = { model: name, fingerprint, vocab_size, prompt, sampler, samplers: [], nodes, top, scale };
    const run = new Run({ ...saved, ...place, ...(model.source_kind && { source: prompt.text }) }, labels);
    if (turns?.length) run.setFirstTurns(ids, turns);
    return run;
  }

  /**
   * Record where the first prompt's messages lie, if `ids` really are that prompt's tokens.
   * @param {number[]} ids
   * @param {Turn[]} turns
   */
  setFirstTurns(ids, turns) {
    const nodes = this.saved.nodes.slice(0, this.firstPromptLength);
    if (String(ids) !== String(nodes.map((node) => node.id))) return;
    this.saved.conversations = [{ turns }];
    for (const node of nodes) node.conversation = 0;
  }

  /** The first prompt's tokens are the first nodes. */
  get firstPromptLength() {
    const length = this.saved.nodes.findIndex((node) => node.how !== "prompt" || node.conversation);
    return length < 0 ? this.saved.nodes.length : length;
  }

  /**
   * Show the text that ends at a node, or else the first prompt alone. Every branch stays in the tree.
   * @param {number} [leaf]
   */
  rewind(leaf = this.firstPromptLength - 1) {
    this.saved.leaf = leaf;
    this.select(this.path.length);
  }

  /**
   * How many of the first `length` tokens in view are the prompt of the next one. As in a chat program, that is
   * everything up to the user's last message, earlier replies included.
   * @param {number} [length]
   */
  promptLength(length = this.path.length) {
    let count = length;
    while (count > 0 && this.nodeAt(count - 1).how !== "prompt") count--;
    return count;
  }

  /** The node indices of the text in view. */
  get path() {
    if (this.#path.at(-1) !== this.saved.leaf) this.#path = this.pathTo(this.saved.leaf);
    return this.#path;
  }

  /** @param {number} last */
  pathTo(last) {
    const path = [];
    for (let index = last; index >= 0; index = this.saved.nodes[index].parent) path.push(index);
    return path.reverse();
  }

  /**
   * The node at a position of the text in view. The position after the last token has none.
   * @param {number} position
   */
  nodeAt(position) {
    return this.saved.nodes[this.path[position]];
  }

  get selected() {
    return this.saved.selected;
  }

  /** The selected position is the one after the last token. */
  get isAtEnd() {
    return this.selected === this.path.length;
  }

  /** As `isAtEnd`, and that token is no part of a prompt. */
  get isAfterWritten() {
    return this.isAtEnd && this.saved.nodes[this.saved.leaf].how !== "prompt";
  }

  /** @param {number} id */
  label(id) {
    return this.labels[id] ?? `#${id}`;
  }

  /**
   * A request about the first `length` tokens in view.
   * @param {number} [length]
   * @returns {Api.TextRequest}
   */
  text(length = this.path.length) {
    const nodes = this.path.slice(0, length).map((index) => this.saved.nodes[index]);
    const { model, fingerprint, source } = this.saved;
    const ids = nodes.map((node) => node.id);
    return {
      model,
      ...(fingerprint && { fingerprint }),
      ...(source && { source }),
      ids,
      prompt_length: this.promptLength(length),
    };
  }

  /**
   * The sampler for a position. It is the present one, but the present constraint is for the present reply alone.
   * An earlier reply has the one that it was written under, and a chat's other messages have none.
   * @param {number} position
   * @returns {Sampler}
   */
  samplerAt(position) {
    const { sampler, conversations } = this.saved;
    if (position >= this.promptLength()) return this.#endsInReply ? sampler : this.#underConstraintOf(undefined);
    const before = this.nodeAt(position - 1);
    const index = this.nodeAt(position)?.sampler ?? (before?.how === "prompt" ? undefined : before?.sampler);
    if (index === undefined && !conversations) return sampler;
    return this.#underConstraintOf(index);
  }

  get #endsInReply() {
    return !this.saved.conversations || turnsInView(this)?.at(-1)?.role === "assistant";
  }

  /**
   * The present sampler, with the constraint of a recorded one, or with none.
   * @param {number | undefined} index
   */
  #underConstraintOf(index) {
    const { sampler, samplers } = this.saved;
    const own = index === undefined ? {} : constraintOf(samplers[index].settings);
    if (same(own, constraintOf(sampler.settings))) return sampler;
    const others = Object.entries(sampler.settings).filter(([name]) => !(name in NO_CONSTRAINT));
    return { ...sampler, settings: { ...Object.fromEntries(others), ...own } };
  }

  /** If another reply of a chat has come into view, make its constraint the present one. True if that changed it. */
  followReply() {
    const { sampler, nodes, leaf, conversations } = this.saved;
    if (!conversations) return false;
    const [before, after] = [this.#replyAfter, this.path[this.promptLength() - 1]];
    this.#replyAfter = after;
    if (before === undefined || before === after || nodes[leaf].sampler === undefined || !this.#endsInReply)
      return false;
    this.saved.sampler = this.#underConstraintOf(nodes[leaf].sampler);
    return this.saved.sampler !== sampler;
  }

  /**
   * A request about the choice at one position, under the sampler for it.
   * @param {number} [position]
   * @returns {Api.PositionRequest}
   */
  place(position = this.selected) {
    const { top, scale } = this.saved;
    const node = this.nodeAt(position);
    return { ...this.text(position), ...this.samplerAt(position), top, scale, token: node?.id, number: node?.number };
  }

  /** @param {number} position */
  select(position) {
    this.saved.selected = Math.min(Math.max(position, 0), this.path.length);
  }

  /**
   * Select a node. If it is not in view, first show the newest text that passes through it.
   * @param {number} index
   */
  goTo(index) {
    if (!this.path.includes(index)) {
      // A node comes after its parent in the list, so one pass finds all descendants, and the newest one last.
      const descendants = new Set([index]);
      this.saved.nodes.forEach((node, other) => descendants.has(node.parent) && descendants.add(other));
      this.saved.leaf = [...descendants][descendants.size - 1];
    }
    this.select(this.path.indexOf(index));
  }

  /** Take the last written token back; it stays in the tree. Anywhere else, select the token before. */
  back() {
    if (this.isAfterWritten) this.rewind(this.path.at(-2));
    else this.select(this.selected - 1);
  }

  /**
   * Go on with the conversation after an answer or an edit. Its tokens branch off where they stop matching those in view.
   * @param {Pick<Api.AnsweredPrompt, "ids" | "kept" | "turns" | "labels">} prompt
   * @param {number} [after] For an answer, the last node of the text that it answers.
   */
  answer({ ids, kept, turns, labels }, after) {
    const { nodes } = this.saved;
    const conversations = (this.saved.conversations ??= []);
    const record = { turns, after };
    let conversation = conversations.findIndex((other) => same(other, record));
    if (conversation < 0) {
      conversation = conversations.push(record) - 1;
      let parent = this.path[kept - 1];
      const samplers = this.#replySamplers(turns);
      ids.slice(kept).forEach((id, offset) => {
        const sampler = samplers.get(kept + offset);
        parent = nodes.push({ id, parent, how: "prompt", conversation, ...(sampler !== undefined && { sampler }) }) - 1;
      });
    }
    Object.assign(this.labels, labels);
    this.rewind(nodes.findLastIndex((node) => node.conversation === conversation));
  }

  /**
   * The sampler that began each reply in view, by the position where that reply starts in `turns`. A reply that is
   * encoded again keeps it, and so can be drawn again under its own constraint.
   * @param {Turn[]} turns
   */
  #replySamplers(turns) {
    const starts = (lastTurns(this) ?? []).map(({ role, start }) => (role === "assistant" ? start : undefined));
    return new Map(turns.map(({ start }, index) => [start, this.nodeAt(starts[index] ?? -1)?.sampler]));
  }

  /** If the text in view ends in an answer that is selected, take it back, and return its words. */
  unanswer() {
    const { nodes, leaf, conversations } = this.saved;
    const { turns = [], after } = conversations?.[nodes[leaf].conversation ?? -1] ?? {};
    if (after === undefined || !this.isAtEnd) return null;
    this.rewind(after);
    return turns.at(-2)?.content ?? "";
  }

  /**
   * @param {number} index
   * @param {Api.Rating | null} rating
   */
  rate(index, rating) {
    this.ratings.set(index, rating);
    const node = this.saved.nodes[index];
    // A saved probability has no way to say that it is an estimate.
    if (rating && !rating.is_estimate && node.how !== "prompt") node.prob = rating.prob;
  }

  /**
   * Put a token at a position. Whatever was there stays in the tree, as another branch.
   * @param {number} position
   * @param {NewToken} token
   * @param {Sampler} sampler
   */
  write(position, { id, label, number, rating }, sampler) {
    const { nodes, samplers } = this.saved;
    let samplerIndex = samplers.findLastIndex((other) => same(other, sampler));
    if (samplerIndex < 0) samplerIndex = samplers.push(structuredClone(sampler)) - 1;
    const parent = this.path[position - 1];
    /** @type {RunNode} */
    const node = {
      id,
      parent,
      sampler: samplerIndex,
      ...(number == null ? { how: "forced" } : { how: "drawn", number }),
    };

    const twins = nodes.flatMap((other, index) => (other.parent === parent && other.id === id ? [index] : []));
    /** @param {number} index */
    const isSameChoice = (index) => nodes[index].how === node.how && nodes[index].number === node.number;
    /** @param {number} index */
    const isWrittenLeaf = (index) => nodes[index].how !== "prompt" && !nodes.some((other) => other.parent === index);
    // Reuse a node that has this token here if it was chosen the same way, or if nothing follows it. Otherwise add a
    // branch, so that the record of how an existing text was written never changes.
    const index =
      twins.find((twin) => isSameChoice(twin) && nodes[twin].sampler === samplerIndex) ??
      twins.find(isWrittenLeaf) ??
      nodes.length;
    nodes[index] = node;
    this.labels[id] = label;
    if (rating) this.rate(index, rating);
    if (this.path[position] !== index) this.saved.leaf = index;
    this.select(position + 1);
  }

  /** The position after each stretch of written tokens in view. */
  writtenEnds() {
    const isWritten = this.path.map((index) => this.saved.nodes[index].how !== "prompt");
    return isWritten.flatMap((written, position) => (written && !isWritten[position + 1] ? [position + 1] : []));
  }

  /**
   * The recorded draws of the text in view, for replaying.
   * @returns {Api.RecordedDraw[]}
   */
  draws() {
    return this.path.flatMap((index, position) => {
      const { how, number, sampler } = this.saved.nodes[index];
      if (how !== "drawn" || number === undefined || sampler === undefined) return [];
      return [{ position, number, seed: this.saved.samplers[sampler].settings.seed ?? 0 }];
    });
  }
}
