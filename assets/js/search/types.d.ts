// The Search tab's state and routes. See lib/types.d.ts.

type SearchState = import("./state.js").SearchState;
type SliderRequest = Partial<SliderOptions> & { value: number; most?: number };
interface SearchRequest {
  model: string;
  prompt: string;
  chat: boolean;
  steps: number;
  settings: Settings;
}
interface TreeRequest {
  search: SearchRequest;
  pruned?: boolean;
  overview?: boolean;
}
interface SearchProgress {
  prompt_ids: number[];
  notes: string[];
  steps: number;
  done: boolean;
}
interface BeamRow {
  text: string;
  group: number;
  state: string;
  running_score: string;
  length: number;
  score: string;
  token_ids: number[];
}
interface TreeView {
  step: number;
  tree: Figure;
  summary: string;
  reasons: string[];
  beams: BeamRow[];
  ranks: Figure;
  verdict: string;
}
interface ContrastiveText extends SearchProgress {
  labels: string[];
  token_ids: number[];
  /** For each new token, whether the penalty overruled the likeliest candidate. */
  overruled: boolean[];
}
interface ContrastiveRow {
  label: string;
  confidence: string;
  penalty: string;
  resembles: number;
  resembles_label: string;
  score: string;
  wins: string;
}
/** The measures come with the last item. */
interface StrategyResult extends SearchProgress {
  text: string;
  token_ids: number[];
  logprob: string;
  per_token: string;
  repetition: string;
  seconds: string;
}
interface SampleCell {
  text: string;
  token_ids: number[];
  numbers: number[];
  /** For each token, under the raw model. Null if no token has one. */
  logprob: string | null;
  /** With the end-of-text token. */
  ended: boolean;
  problem: string | null;
  done: boolean;
}
/** The measures are null until every cell is done. */
interface SampleColumn {
  cells: SampleCell[];
  logprob: string | null;
  repetition: string | null;
  diversity: string | null;
}
interface SampleGrid {
  prompt_ids: number[];
  notes: string[];
  columns: SampleColumn[];
}
/** A `given` token belongs to the prompt, and a `strong` one stands out. */
interface ListedToken {
  label: string;
  pickable: boolean;
  given: boolean;
  strong: boolean;
}

interface Routes {
  "search/beams": Route<TreeRequest, TreeView & SearchProgress>;
  "search/beam_step": Route<TreeRequest & { step: number }, TreeView>;
  "search/contrastive": Route<
    SearchRequest,
    ContrastiveText & { similarity: Figure; likeness: number | null },
    ContrastiveText
  >;
  "search/contrastive_step": Route<
    { search: SearchRequest; step: number; alpha: number },
    { summary: string; rows: ContrastiveRow[]; winner: number; figure: Figure }
  >;
  "search/samples": Route<{ search: SearchRequest; setting: string; values: number[]; seeds: number[] }, SampleGrid>;
  "search/result": Route<SearchRequest, StrategyResult>;
}
interface StoredState {
  search: Pick<SearchState, "model" | "prompt" | "view" | "values" | "constraint">;
}
