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

interface StoredState {
  search: Pick<SearchState, "model" | "prompt" | "view" | "values" | "constraint">;
}
