// The JavaScript sampler, and the data that playground/views/explore/report.py writes into an HTML export.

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

interface ReportStage {
  /** The setting whose slider moves it, if one does. */
  slider: string | null;
  label: string;
  function: string;
  options: { value: unknown };
  /** It treats negative logits differently, so its result on log-probabilities is an estimate. */
  readsSign: boolean;
}
interface ReportSampler {
  description: string;
  /** The value of each slider's setting. */
  values: Record<string, number>;
  /** In order. Those of the sliders are there even when they are off. */
  stages: ReportStage[];
  breakerIds: number[];
}
interface ReportSlider {
  name: string;
  label: string;
  help: string;
  off: number;
  min: number;
  max: number;
  step: number;
}
/** All that the sampler needs at one position. */
interface LivePosition {
  /** Base64 of little-endian floats, 32 or 64 bits each. */
  logits: string;
  /** They are a server's log-probabilities. */
  isLogprobs: boolean;
  /** A constraint's mask: base64 of a bit for each token, 1 if it is allowed. */
  mask: { label: string; allowed: string } | null;
  promptLength: number;
  eosIds: number[];
  coin: number;
  /** The random number that drew the token here, or that the seed gives for the next. */
  number: number | null;
}
interface ReportPosition {
  sampler: number;
  view: CandidatesView | null;
  lines: string[];
  live?: LivePosition;
  /** Why the sliders are off here. */
  fixed?: string;
}
interface ReportToken {
  id: number;
  label: string;
  how: string;
  surprisal: number;
  entropy: number;
}
interface ReportData {
  tokens: ReportToken[];
  /** One for each token, and one for the next. */
  positions: ReportPosition[];
  samplers: ReportSampler[];
  sliders: ReportSlider[];
  /** Of every token in the vocabulary. Empty if no position is live. */
  labels: string[];
  selected: number;
  top: number;
  scale: string;
}
