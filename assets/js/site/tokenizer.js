// The JavaScript edition of Hugging Face's tokenizers, for playground/static_site/browser/libraries.py.

const GPT2_WORDS = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;

/** @param {string} Regex */
const splitBy = (Regex) => ({ type: "Split", pattern: { Regex }, behavior: "Isolated", invert: false });

/**
 * In two pre-tokenizers, this edition means by a digit and by white space what JavaScript does, and so gives other ids
 * for text such as "x²". It translates the patterns of a Split faithfully, so those two are written as one.
 * @param {any} step
 * @returns {object | null}
 */
function faithful(step) {
  if (step?.type === "Sequence") return { ...step, pretokenizers: step.pretokenizers.map(faithful) };
  if (step?.type === "Digits") return splitBy(step.individual_digits ? "\\p{N}" : "\\p{N}+");
  if (step?.type !== "ByteLevel" || step.use_regex === false || step.add_prefix_space) return step ?? null;
  return { type: "Sequence", pretokenizers: [splitBy(GPT2_WORDS), { ...step, use_regex: false }] };
}

/**
 * As the Rust edition does it: a run of byte tokens that is not whole UTF-8 becomes one U+FFFD for each byte.
 * @param {string[]} tokens
 */
function joinByteTokens(tokens) {
  /** @type {(string | number[])[]} */
  const runs = [];
  for (const token of tokens) {
    const [byte, last] = [token.match(/^<0x([0-9A-F]{2})>$/i)?.[1], runs.at(-1)];
    if (!byte) runs.push(token);
    else if (Array.isArray(last)) last.push(parseInt(byte, 16));
    else runs.push([parseInt(byte, 16)]);
  }
  return runs.map((run) => {
    if (typeof run === "string") return run;
    try {
      return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(new Uint8Array(run));
    } catch {
      return "\ufffd".repeat(run.length);
    }
  });
}

/**
 * Lists cross to Python as JSON, which is quicker than converting each item.
 * @param {any} Tokenizer The library's class.
 * @param {string} json The contents of tokenizer.json.
 */
export function openTokenizer(Tokenizer, json) {
  const spec = { normalizer: null, post_processor: null, decoder: null, ...JSON.parse(json) };
  spec.pre_tokenizer = faithful(spec.pre_tokenizer);
  const tokenizer = new Tokenizer(spec, { clean_up_tokenization_spaces: false });
  for (const step of tokenizer.decoder?.decoders ?? [tokenizer.decoder])
    if (step?.config.type === "ByteFallback") step.decode_chain = joinByteTokens;
  return {
    vocabulary: () => JSON.stringify([...tokenizer.get_vocab()]),
    /** @param {string} text @param {boolean} add_special_tokens */
    encode: (text, add_special_tokens) => JSON.stringify(tokenizer.encode(text, { add_special_tokens }).ids),
    /** @param {string} ids @param {boolean} skip_special_tokens */
    decode: (ids, skip_special_tokens) =>
      ids === "[]" ? "" : tokenizer.decode(JSON.parse(ids), { skip_special_tokens }),
  };
}
