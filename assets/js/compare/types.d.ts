// The Compare tab's state. See lib/types.d.ts.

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
  samplers: Api.SettingValues[];
  seed: number;
  source: LogitsInputState;
  /** Where in the text a file's rows belong. */
  placing: { ids?: string; start?: string; batch?: string; kind?: string };
}
/** Store these values, and compare again. */
type CompareChange = (changes?: Partial<CompareState>) => void;
type CompareRequest = Api.ContinuedRequest & { settings?: Api.SettingValues[]; seed?: number };
/** The part of a request that depends on the mode. A file's place is sent as typed, and the server parses it. */
type ModeRequest<Name extends CompareModeName> = Name extends "file"
  ? Pick<Api.FileRequest, "key" | "name"> & CompareState["placing"]
  : Omit<Api.Routes[`compare/${Name}`]["request"], "model" | "prompt" | "chat">;
interface CompareMode<Name extends CompareModeName = CompareModeName> {
  element: HTMLElement;
  /** Null while the mode still waits for a file. */
  request(): ModeRequest<Name> | Promise<ModeRequest<Name> | null>;
  sources?: LogitsInput[];
}

interface StoredState {
  compare: CompareState;
}
