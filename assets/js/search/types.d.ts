// The Search tab's state. See lib/types.d.ts.

type SearchState = import("./state.js").SearchState;
type SliderRequest = Partial<SliderOptions> & { value: number; most?: number };
/** A `given` token belongs to the prompt, and a `strong` one stands out. */
interface ListedToken {
  label: string;
  pickable: boolean;
  given: boolean;
  strong: boolean;
}

interface SearchView {
  element: HTMLElement;
  run(): unknown;
  /** Dim what it shows, while a slider is being dragged. */
  outdate(): void;
  cancel(): void;
}
/** `processors` holds the sliders that all views share. */
type MakeSearchView = (state: SearchState, processors: HTMLElement) => SearchView;
/** The grid's controls. Any other key is a setting for every column. */
type GridValues = { setting: string; values: string; steps: number; seeds: number; seed: number } & Api.SettingValues &
  Record<string, unknown>;

interface StoredState {
  search: Pick<SearchState, "model" | "prompt" | "view" | "values" | "constraint" | "processors">;
}
