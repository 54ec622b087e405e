// Types that every script can name in JSDoc without an import. Only the checker reads this file; no browser does.
// These belong to the page alone. What it sends and receives is in the namespace `Api`, in the generated ../api.d.ts.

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
  scale: Api.SavedRunOutput["scale"];
}

// Settings and models

/** In a chat, `text` is the user's last message. */
interface Prompt extends Omit<Api.PromptRequest, "model" | "also"> {
  chat: boolean;
}
/** For each processor that runs, the values of its numeric arguments. */
type ProcessorValues = Record<string, Record<string, number>>;
/** The settings that constrain the text. At most one is set. A schema is JSON text, so its keys keep their order. */
type Constraint = Pick<Api.SettingValues, "regex" | "choices" | "grammar"> & { json_schema?: string | null };
interface ConstraintExample {
  title: string;
  prompt: string;
  constraint: Constraint;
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

// Each tab's types.d.ts adds its own entries to the next two interfaces.

/** What the page keeps over a reload, by name. */
interface StoredState {
  /** How each of the user's own models was opened, by its name, and by its fingerprint. */
  "own-models": Record<string, Api.OpenRequest>;
  "own-weights": Record<string, Api.OpenRequest>;
}
/** What `openTab` can hand to each tab. */
interface TabMessages {
  /** `query` is that of a link to the tab. */
  search: { model: string; prompt: Prompt } | { query: string };
  compare: { model: string; prompt: Prompt };
  doctor: never;
}

/** Sends a request, which is JSON, to a route. */
type Transport = (route: string, request: string, signal?: AbortSignal, file?: Blob) => Promise<Response>;
