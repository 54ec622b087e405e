// The Explore tab's state. See lib/types.d.ts.

/** What a run file or a share link holds. The server adds the format and its version. */
type SavedRun = Omit<Api.SavedRunOutput, "format" | "version">;
type RunPrompt = SavedRun["prompt"];
type RunNode = SavedRun["nodes"][number];
type Sampler = SavedRun["sampler"];
type Turn = Api.TurnOutput;
type TokenLabels = Record<number, string | undefined>;
type SessionEvent =
  | "run"
  | "text"
  | "sampler"
  | "view"
  | "settled"
  | "decoded"
  | "whatif"
  | "stale"
  | "busy"
  | "unused"
  | "submitted"
  | "unanswered";
/** With `isReseeded`, the replay took the present seed's random numbers in place of the recorded ones. */
type Replayed = Api.WhatIf & { isReseeded: boolean };
/**
 * A "step" adds to the text what one click of Back takes away. A "local" action needs no model, or another one, so a
 * slow model does not keep it waiting.
 */
type ActionKind = "step" | "model" | "local";
type StepChoice = Pick<Api.StepRequest, "force" | "redraw">;
/** A token to write. It was forced if it has no random number. */
interface NewToken {
  id: number;
  label?: string;
  number?: number | null;
  rating?: Api.Rating | null;
}
type ShownPosition = Api.PositionChart & { problem?: undefined };
/** A position that has no candidates, and why. */
type ProblemView = Api.NoView & { finish?: string } & {
  [Name in Exclude<keyof Api.PositionChart, "finish">]?: undefined;
};

type ViewName = "stages" | "engines" | "draw" | "sweep" | "find" | "rank" | "positions" | "along" | "layers";
/** The routes of the views under the chart, without their "explore/" prefix. */
type ViewRoutes = { [Name in ViewName]: Api.Routes[`explore/${Name}`] };
/** What a view under the chart is built from. */
interface ViewContext {
  session: import("./session.js").Session;
  sampler: ReturnType<typeof import("../lib/controls/sampler_panel.js").samplerPanel>;
  /** The route's answer, or null if the request is the same as last time. */
  ask<Name extends keyof ViewRoutes>(
    route: Name,
    request: ViewRoutes[Name]["request"],
  ): Promise<Exclude<ViewRoutes[Name]["answer"], Api.NoView> | null>;
  refresh(): Promise<void>;
  /** Dim the view, unless it is refreshed soon. */
  outdate(): void;
}
interface ExploreView {
  element: HTMLElement;
  update(): unknown;
  /** They stay in view above it, even while it is out of date or has failed. */
  controls?: HTMLElement;
  /** If it depends on the sampler: whether it follows a slider as it moves, or waits for its release. */
  follows?: "slider" | "release";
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
    prompt: Partial<Prompt> & { text: string };
    prompt_ids?: number[];
    token_ids?: number[];
    /** The random numbers that drew `token_ids`. Without them, the tokens count as forced. */
    numbers?: number[];
    settings?: Api.SettingValues;
    bugs?: string[];
    /** Without them, all of the server's run with their defaults. */
    processors?: ProcessorValues;
  };
}
