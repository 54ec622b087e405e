// The JavaScript sampler, and the data that playground/views/export/html.py writes into an HTML export.

/** What a stage may know besides its logits and options. */
interface JsContext {
  /** Every token so far, the prompt first. */
  history: number[];
  promptLength: number;
  eosIds: number[];
  /** The tokens that end a repeat for DRY. */
  breakerIds: number[];
  /** XTC's random number. */
  coin?: number;
  massLeft?: number;
}
type JsStage<Options = { value: number }> = (
  logits: Float64Array,
  options: Options,
  context: JsContext,
) => Float64Array;
interface CountOptions {
  value: number;
  window?: number;
  countsPrompt?: boolean;
  addsBelowZero?: boolean;
}
