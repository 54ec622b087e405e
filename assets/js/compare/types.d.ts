// The Compare tab's state and routes. See lib/types.d.ts.

type CompareModeName = "models" | "cache" | "file" | "samplers";
/** Each mode fills in its own fields when it is first opened. */
interface CompareState {
  model: string;
  prompt: Prompt;
  mode: CompareModeName;
  /** Model B, once the user has chosen one. Until then the server picks one that fits A. */
  other?: string;
  modelsTokens: number;
  cacheTokens: number;
  samplersTokens: number;
  samplers: Settings[];
  seed: number;
  source: LogitsInputState;
  /** Where in the text a file's rows belong. */
  placing: { ids?: string; start?: string; batch?: string; kind?: string };
}
/** Store these values, and compare again. */
type CompareChange = (changes?: Partial<CompareState>) => void;
/** The part of a request that depends on the mode. */
type ModeRequest = CompareState["placing"] & {
  new_tokens?: number;
  other?: string;
  settings?: Settings[];
  seed?: number;
  name?: string;
  key?: string;
};
type CompareRequest = ModeRequest & { model: string; prompt: string; chat: boolean };
interface CompareMode {
  element: HTMLElement;
  /** Null while the mode still waits for a file. */
  request(): ModeRequest | Promise<ModeRequest | null>;
  sources?: LogitsInput[];
}
interface ComparisonView {
  names: string[];
  notes: string[];
  verdict: "agree" | "differ" | "unknown";
  headline: string;
  /** In a chat, the first position that the totals cover. */
  reply_from: number | null;
  findings: string[];
  totals: [name: string, value: string][];
  prompt_ids: number[];
  written: { token_ids: number[]; text: string }[];
  measures: Record<string, Figure>;
  table: [headers: string[], rows: string[][]];
  first: number;
  selected: number;
  positions: { where: string; figure: Figure; table: [headers: string[], rows: string[][]] }[];
}

interface Routes
  extends Record<`compare/${CompareModeName}`, Route<CompareRequest, ComparisonView, { fraction?: number }>> {
  "compare/partner": Route<{ model: string }, { name: string; ready: boolean }>;
}
interface StoredState {
  compare: CompareState;
}
