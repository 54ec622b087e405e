// The run tree and the Explore tab's routes. See lib/types.d.ts.

interface Sampler {
  settings: Settings;
  bugs: string[];
}
interface RunNode {
  id: number;
  /** An index into `nodes`, or -1 for the first token. */
  parent: number;
  how: "prompt" | "drawn" | "forced";
  /** The random number that drew it. */
  number?: number;
  /** An index into `samplers`. Prompt tokens have none. */
  sampler?: number;
  prob?: number;
  /** For a token of a chat prompt, an index into `conversations`. */
  conversation?: number;
}
/** What a chat prompt has besides the user's message, as typed. `reply` is the words that the reply begins with. */
interface ChatFields {
  system?: string;
  reply?: string;
  options?: string;
}
type RunPrompt = Prompt & ChatFields;
/** A message. Its tokens are at the positions from `start` up to `end`, if those are known. */
interface Turn {
  role: string;
  content: string;
  start?: number;
  end?: number;
}
interface ReadPrompt {
  ids: number[];
  labels: TokenLabels;
  notes: string[];
  /** A chat's messages, ending in the open reply. */
  turns: Turn[];
}
/** `kept` is how many of the tokens in view the new prompt starts with. */
type AnsweredPrompt = ReadPrompt & { kept: number };
/** What a run file or a share link holds. */
interface SavedRun extends ChartOptions {
  model: string;
  vocab_size: number;
  /** In a file or link of a model on a server: each token's bytes in hexadecimal, by id. */
  pieces?: Record<number, string>;
  prompt: RunPrompt;
  /** Each chat prompt in the tree. `after` is the last node of the text that was answered. */
  conversations?: { turns: Turn[]; after?: number }[];
  /** The sampler that the controls show. */
  sampler: Sampler;
  /** Every sampler that has written a token. */
  samplers: Sampler[];
  nodes: RunNode[];
  /** The last node of the text in view. */
  leaf: number;
  /** A position in that text. Its length stands for the next token. */
  selected: number;
}
/** How likely the model found a token. The surprisal is in bits, and null if it is infinite. */
interface Rating {
  prob: number;
  surprisal: number | null;
  rank: number;
  is_estimate: boolean;
}
type TokenLabels = Record<number, string | undefined>;
/** A token to write. It was forced if it has no random number. */
interface NewToken {
  id: number;
  label?: string;
  number?: number | null;
  rating?: Rating | null;
}
interface TextRequest {
  model: string;
  ids: number[];
  prompt_length: number;
}
/** `ids` are the tokens before the position. `token` and `number` are what the text has at it. */
interface PositionRequest extends TextRequest, Sampler, ChartOptions {
  token?: number;
  number?: number;
}
interface PositionView extends CandidatesView {
  sentence: string;
  draw: string;
  finish: string | null;
  estimate_reason: string | null;
  problem?: undefined;
}
/** A position that has no candidates, and why. */
type ProblemView = { problem: string } & { [Name in Exclude<keyof PositionView, "problem">]?: undefined };
/** `force` is a token to put there; `redraw` is a recorded random number to use again. */
interface StepChoice {
  force?: number;
  redraw?: number;
}
interface RecordedDraw {
  position: number;
  number: number;
  seed: number;
}
/** Where the present settings would first pick another token, or end the text with `finish`. Null if nowhere. */
type WhatIf = { is_estimate: boolean } & (
  | { position: number; id?: number; label?: string; finish?: string }
  | { position: null; finish?: undefined }
);
interface FoundToken {
  id: number;
  label: string;
  rank: string;
  logit: string;
  prob: string;
  sampler: string;
}
interface StagesTable {
  columns: string[];
  rows: { id: number; label: string; cells: string[] }[];
  totals: string[][];
  chosen: number;
}

/** The routes of the views under the chart, without their "explore/" prefix. */
interface ViewRoutes {
  stages: Route<PositionRequest, StagesTable>;
  engines: Route<PositionRequest, { engine: string; kept: string; order: string }[]>;
  draw: Route<PositionRequest & { draws?: number; batch?: number }, { bar: Figure; sentence: string; counts?: Figure }>;
  sweep: Route<PositionRequest & { setting: string }, Figure>;
  find: Route<PositionRequest & { query: string }, FoundToken[]>;
  positions: Route<
    TextRequest & { first: number; count: number; ranks: number },
    { figure: Figure; headers: string[]; rows: string[][] }
  >;
  along: Route<TextRequest, { figure: Figure; summary: string }>;
  layers: Route<PositionRequest & { ranks: number }, { tokens: Figure; rank: Figure }>;
}
type PrefixedViewRoutes = { [Name in keyof ViewRoutes as `explore/${Name}`]: ViewRoutes[Name] };
/** What a view under the chart is built from. */
interface ViewContext {
  session: import("./session.js").Session;
  sampler: ReturnType<typeof import("../lib/controls/sampler_panel.js").samplerPanel>;
  /** The route's answer, or null if the request is the same as last time. */
  ask<Name extends keyof ViewRoutes>(
    route: Name,
    request: ViewRoutes[Name]["request"],
  ): Promise<ViewRoutes[Name]["answer"] | null>;
  refresh(): Promise<void>;
}
/** A `live` view follows a slider as it moves; the others wait for its release. */
interface ExploreView {
  element: HTMLElement;
  update(): unknown;
  live?: boolean;
}

interface Routes extends PrefixedViewRoutes {
  "explore/bugs": Route<NoRequest, { id: string; title: string }[]>;
  "explore/prompt": Route<RunPrompt & { model: string }, ReadPrompt>;
  "explore/answer": Route<TextRequest & ChatFields & { turns: Turn[]; text: string | null }, AnsweredPrompt>;
  "explore/text": Route<TextRequest, { prompt: string; written: string }>;
  "explore/score": Route<TextRequest & { start: number }, (Rating | null)[]>;
  "explore/view": Route<PositionRequest, PositionView>;
  "explore/explain": Route<PositionRequest & { candidate: number }, string>;
  "explore/step": Route<PositionRequest & StepChoice, NewToken & { view: PositionView | null }>;
  "explore/replay": Route<PositionRequest & { draws: RecordedDraw[]; written: number[][] }, WhatIf>;
  "explore/admit": Route<{ run: SavedRun }, TokenLabels>;
  "explore/link": Route<{ run: SavedRun }, string>;
  "explore/save": Route<{ run: SavedRun }, string>;
  "explore/report": Route<{ run: SavedRun }, string>;
  "explore/csv": Route<PositionRequest, string>;
  "explore/open_link": Route<{ link: string }, SavedRun>;
  "explore/open_file": Route<NoRequest, SavedRun>;
}
interface StoredState {
  run: SavedRun | null;
  "earlier-runs": SavedRun[];
  view: string | null;
  welcomed: boolean;
}
interface TabMessages {
  explore: {
    model: string;
    prompt: { text: string; chat?: boolean };
    prompt_ids?: number[];
    token_ids?: number[];
    /** The random numbers that drew `token_ids`. Without them, the tokens count as forced. */
    numbers?: number[];
    settings?: Settings;
    bugs?: string[];
  };
}
