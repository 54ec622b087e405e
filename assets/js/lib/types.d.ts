// Types that every script can name in JSDoc without an import. Only the checker reads this file; no browser does.
// The server's answers are described by hand, so a change to a route needs the same change here or in its tab's file.

// Building the page

type Child = Node | string | number | false | null | undefined | Child[];
type Tag<Selector> = Selector extends `${infer Name}.${string}` ? Name : Selector;
/** The element that a selector such as "input.short" makes. With no tag name, it is a div. */
type ElementOf<Selector> =
  Tag<Selector> extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Tag<Selector>] : HTMLElement;
type Handlers<Target> = {
  [Name in keyof HTMLElementEventMap as `on${Name}`]?:
    | ((event: HTMLElementEventMap[Name] & { target: Target }) => unknown)
    | null;
};
/** The attributes that the page sets. Add one here to use it. */
type AttributeName =
  | `aria-${string}`
  | `data-${string}`
  | "accept"
  | "autofocus"
  | "checked"
  | "colspan"
  | "disabled"
  | "download"
  | "draggable"
  | "for"
  | "hidden"
  | "href"
  | "id"
  | "label"
  | "list"
  | "max"
  | "maxlength"
  | "min"
  | "multiple"
  | "name"
  | "open"
  | "placeholder"
  | "readonly"
  | "rel"
  | "required"
  | "role"
  | "rows"
  | "scope"
  | "spellcheck"
  | "src"
  | "step"
  | "style"
  | "tabindex"
  | "target"
  | "title"
  | "type"
  | "value";
type Props<Target = HTMLElement> = Handlers<Target> & {
  [Name in AttributeName]?: string | number | boolean | null;
};
type InputChange = Event & { target: HTMLInputElement };
type NoticeAction = [text: string, onClick: () => unknown];
type Timer = ReturnType<typeof setTimeout> | undefined;

// Charts. Python builds the figures, so Plotly's own JSON is left untyped.

// biome-ignore lint/suspicious/noExplicitAny: see above
type PlotlyJson = Record<string, any>;
interface Figure {
  data: PlotlyJson[];
  layout: PlotlyJson;
}
interface ChartPoint {
  x: number;
  pointIndex: number[];
}
interface PlotElement extends HTMLElement {
  data?: PlotlyJson[];
  on(name: "plotly_click", listener: (event: { points: ChartPoint[] }) => void): void;
}
declare const Plotly: {
  react(plot: HTMLElement | string, data: PlotlyJson[], layout: PlotlyJson, options: PlotlyJson): Promise<unknown>;
  newPlot: typeof Plotly.react;
  downloadImage(plot: HTMLElement, options: PlotlyJson): Promise<unknown>;
};
interface ChartOptions {
  top: number;
  scale: string;
}
interface CandidateRow {
  /** Null in the row that sums up all other tokens. */
  id: number | null;
  label: string;
  /** The whole row as a screen reader says it. */
  text: string;
  cut_by: string | null;
}
interface CandidateCell {
  text: string;
  value: number | null;
  /** The bar's length or the dot's place, from 0 to 1. Null if the cell has no mark. */
  size: number | null;
}
interface CandidateColumn {
  name: "logit" | "model" | "sampler";
  title: string;
  note: string;
  shape: "bar" | "dot";
  /** One for each row. */
  cells: CandidateCell[];
}
interface CandidatesView {
  rows: CandidateRow[];
  columns: CandidateColumn[];
  /** The token that has `mark` written beside it. */
  chosen: number | null;
  mark: string;
  summary: string;
}

// Settings and models

/** Python's `Settings`, with those that are off left out. Scripts name only these; they list the rest from `config.specs`. */
interface Settings {
  seed?: number;
  strategy?: string;
  preset?: string;
  order?: string[];
  stop?: string[];
  logit_bias?: Record<string, number | "-inf">;
  temperature?: number;
  top_k?: number;
  top_p?: number;
  repetition_penalty?: number;
  length_penalty?: number;
  num_beam_groups?: number;
}
/** A setting's declaration, from which its control is built. */
interface Spec {
  label: string;
  help: string;
  group: string;
  /** The value that turns it off. Its type depends on the setting. */
  // biome-ignore lint/suspicious/noExplicitAny: see above
  off: any;
  slider: [min: number, max: number, step: number] | null;
  common: boolean;
  /** The stage that it adjusts, if it is not a stage itself. */
  tunes: string | null;
  stage: boolean;
  accepts: string;
  number: { low: number; high: number; above: boolean; whole: boolean } | null;
  options: string[] | null;
}
interface Prompt {
  text: string;
  chat: boolean;
}
/** What is known of a model before it is loaded. */
interface ListedModel {
  name: string;
  description: string;
  loaded: boolean;
  ready: boolean;
  size?: string;
  examples: Prompt[];
}
interface ModelInfo extends ListedModel {
  precision: string;
  /** If it came from a GGUF file: how that stores its weights, as a name and then perhaps details in brackets. */
  quantisation: string | null;
  vocab_size: number;
  context_length: number;
  chat: boolean;
  ids_only: boolean;
  /** For each feature that the model lacks, the reason. */
  missing: Record<string, string | undefined>;
  /** What the loader found wrong with the model, or worked round. */
  warnings: string[];
  rows: [string, string][];
}
interface Config {
  hosted: boolean;
  limits: {
    prompt_tokens: number;
    new_tokens: number;
    beams: number;
    upload_bytes: number;
    request_bytes: number;
    top: number;
  };
  models: ListedModel[];
  specs: Record<string, Spec>;
  engines: Record<string, { order: string[]; has: string[]; defaults: Settings }>;
}
interface OpenModelRequest {
  source: string;
  precision: string;
  adapter: string;
  tokenizer: string;
}
interface SliderOptions {
  label: string;
  /** The setting's name, if screen readers should hear it beside the label. */
  name?: string;
  help?: string;
  min: number;
  max: number;
  step: number;
  value: number;
  /** Why a typed value is refused, or null. Without it, a value must lie between the slider's ends. */
  validate?: (typed: number) => string | null;
  /** While the slider is dragged. */
  onInput?: (value: number) => unknown;
  /** When it is released. */
  onChange?: (value: number) => unknown;
}

// Each tab's types.d.ts adds its own entries to the next three interfaces.

/** `Item` is what a streamed route yields on the way to its answer. */
interface Route<Request, Answer, Item = Answer> {
  request: Request;
  answer: Answer;
  item: Item;
}
type NoRequest = Record<string, never>;
interface LoadProgress {
  progress?: string;
  fraction?: number;
}
/** The server's routes, by their path under live/. */
interface Routes {
  "shell/config": Route<NoRequest, Config>;
  "shell/model": Route<{ model: string }, ModelInfo, LoadProgress>;
  "shell/prepare": Route<{ model: string }, ModelInfo, LoadProgress>;
  "shell/open_model": Route<OpenModelRequest, ModelInfo, LoadProgress>;
}
/** What the page keeps over a reload, by name. */
interface StoredState {
  "own-models": Record<string, OpenModelRequest>;
}
/** What `openTab` can hand to each tab. */
interface TabMessages {
  search: never;
  compare: never;
  doctor: never;
}
