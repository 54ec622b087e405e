// The Compare tab's state. See lib/types.d.ts.

type CompareModeName = "models" | "cache" | "file" | "samplers";
/** Each mode fills in its own fields when it is first opened. */
interface CompareState {
  model: string;
  prompt: Prompt;
  mode: CompareModeName | "prompts";
  /** Model B, once the user has chosen one. Until then the server picks one that fits A. */
  other?: string;
  modelsTokens: number;
  promptsTokens: number;
  cacheTokens: number;
  samplersTokens: number;
  samplers: Api.SettingValues[];
  processors?: [ProcessorValues, ProcessorValues];
  seed: number;
  set: Required<Pick<Api.PromptSetRequest, "prompts" | "chat" | "system">>;
  source: LogitsInputState;
  /** Where in the text a file's rows belong. */
  placing: { ids?: string; start?: string; batch?: string; kind?: string };
}
interface CompareListeners {
  /** Store these values, and bring the result up to date. */
  change(changes?: Partial<CompareState>): void;
  /** A control is moving, so the result no longer answers it. */
  outdate(): void;
}
/** What the tab shows in one mode. */
interface ComparePanel {
  options: HTMLElement;
  element: HTMLElement;
  update(): unknown;
  outdate(): void;
  cancel?(): void;
}
type CompareRequest = Api.ContinuedRequest & Partial<Pick<Api.SamplersRequest, "settings" | "processors" | "seed">>;
/** The part of a request that depends on the mode. A file's place is sent as typed, and the server parses it. */
type ModeRequest<Name extends CompareModeName> = Name extends "file"
  ? Pick<Api.FileRequest, "key" | "name"> & CompareState["placing"]
  : Omit<Api.Routes[`compare/${Name}`]["request"], "model" | "prompt" | "chat">;
interface CompareMode<Name extends CompareModeName = CompareModeName> {
  element: HTMLElement;
  /** Null while the mode still waits for a file. */
  request(signal: AbortSignal): ModeRequest<Name> | Promise<ModeRequest<Name> | null>;
  sources?: LogitsInput[];
}

interface StoredState {
  compare: CompareState;
}
