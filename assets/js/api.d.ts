// Generated from the annotations of the handlers in playground/ui/tabs/. Do not edit: run `npm run types`.

declare namespace Api {
  export interface Routes {
    "shell/config": {
      request: Request;
      answer: Config;
      item: Config;
    };
    "shell/model": {
      request: ModelRequest;
      answer: ModelDetails;
      item: ModelDetails;
    };
    "shell/prepare": {
      request: ModelRequest;
      answer: ModelDetails;
      item: LoadProgress | ModelDetails;
    };
    "shell/open_model": {
      request: OpenRequest;
      answer: ModelDetails;
      item: LoadProgress | ModelDetails;
    };
    "shell/add_audio": {
      request: Request;
      answer: string;
      item: string;
    };
    "shell/heard": {
      request: AudioRequest;
      answer: string | null;
      item: string | null;
    };
    "explore/prompt": {
      request: PromptRequest;
      answer: ReadPrompt;
      item: ReadPrompt;
    };
    "explore/text": {
      request: DecodeRequest;
      answer: DecodedText;
      item: DecodedText;
    };
    "explore/converse": {
      request: ConverseRequest;
      answer: AnsweredPrompt;
      item: AnsweredPrompt;
    };
    "explore/typed": {
      request: TypedRequest;
      answer: TypedTokens;
      item: TypedTokens;
    };
    "explore/bugs": {
      request: Request;
      answer: LessonTitle[];
      item: LessonTitle[];
    };
    "explore/score": {
      request: ScoreRequest;
      answer: (Rating | null)[];
      item: (Rating | null)[];
    };
    "explore/view": {
      request: PositionRequest;
      answer: PositionChart | EndWithoutChart;
      item: PositionChart | EndWithoutChart;
    };
    "explore/explain": {
      request: ExplainRequest;
      answer: string;
      item: string;
    };
    "explore/step": {
      request: StepRequest;
      answer: TakenStep;
      item: TakenStep;
    };
    "explore/replay": {
      request: ReplayRequest;
      answer: WhatIf;
      item: ReplayProgress | WhatIf;
    };
    "explore/stages": {
      request: PositionRequest;
      answer: StagesView;
      item: StagesView;
    };
    "explore/engines": {
      request: PositionRequest;
      answer: EngineRow[];
      item: EngineRow[];
    };
    "explore/draw": {
      request: DrawRequest;
      answer: DrawView | NoView;
      item: DrawView | NoView;
    };
    "explore/find": {
      request: FindRequest;
      answer: FoundToken[];
      item: FoundToken[];
    };
    "explore/sweep": {
      request: SweepRequest;
      answer: Figure;
      item: Figure;
    };
    "explore/positions": {
      request: PositionsRequest;
      answer: PositionsView;
      item: PositionsView;
    };
    "explore/along": {
      request: TextRequest;
      answer: AlongView | NoView;
      item: AlongView | NoView;
    };
    "explore/layers": {
      request: LayersRequest;
      answer: LayersView;
      item: LayersView;
    };
    "explore/rank": {
      request: RankRequest;
      answer: Ranking;
      item: Ranking;
    };
    "explore/check_constraint": {
      request: ConstraintRequest;
      answer: boolean;
      item: boolean;
    };
    "explore/masks": {
      request: MasksRequest;
      answer: MaskReport[];
      item: MaskReport[];
    };
    "explore/settings_for": {
      request: EngineRequest;
      answer: EngineSettings;
      item: EngineSettings;
    };
    "explore/link": {
      request: RunRequest;
      answer: string;
      item: string;
    };
    "explore/save": {
      request: RunRequest;
      answer: string;
      item: string;
    };
    "explore/open_link": {
      request: LinkRequest;
      answer: SavedRunOutput;
      item: SavedRunOutput;
    };
    "explore/admit": {
      request: RunRequest;
      answer: {
        [k: string]: string;
      };
      item: {
        [k: string]: string;
      };
    };
    "explore/csv": {
      request: PositionRequest;
      answer: string;
      item: string;
    };
    "explore/open_file": {
      request: Request;
      answer: SavedRunOutput;
      item: SavedRunOutput;
    };
    "explore/report": {
      request: RunRequest;
      answer: string;
      item: string;
    };
    "pitfalls/contents": {
      request: Request;
      answer: LessonContents;
      item: LessonContents;
    };
    "pitfalls/lesson": {
      request: LessonRequest;
      answer: PitfallLessonView | MarkdownLessonView;
      item: PitfallLessonView | MarkdownLessonView;
    };
    "pitfalls/compare": {
      request: SetupRequest;
      answer: LessonResult;
      item: LessonResult;
    };
    "pitfalls/texts": {
      request: SetupRequest;
      answer: SideText;
      item: SideText;
    };
    "pitfalls/experiment": {
      request: ExperimentRequest;
      answer: ExperimentResult;
      item: ExperimentResult;
    };
    "pitfalls/writing": {
      request: ExperimentRequest;
      answer: WritingUpdate;
      item: WritingUpdate;
    };
    "search/beams": {
      request: TreeRequest;
      answer: GrowingTree;
      item: GrowingTree;
    };
    "search/beam_step": {
      request: TreeStepRequest;
      answer: TreeView;
      item: TreeView;
    };
    "search/contrastive": {
      request: SearchRequest;
      answer: ContrastiveResult;
      item: ContrastiveText | ContrastiveResult;
    };
    "search/contrastive_step": {
      request: ContrastStepRequest;
      answer: ContrastView;
      item: ContrastView;
    };
    "search/result": {
      request: SearchRequest;
      answer: MeasuredText;
      item: GrowingText | MeasuredText;
    };
    "search/samples": {
      request: SamplesRequest;
      answer: SampleGrid;
      item: SampleGrid;
    };
    "compare/partner": {
      request: PartnerRequest;
      answer: Partner;
      item: Partner;
    };
    "compare/models": {
      request: ModelsRequest;
      answer: ComparisonView;
      item: FractionDone | ComparisonView;
    };
    "compare/cache": {
      request: ContinuedRequest;
      answer: ComparisonView;
      item: FractionDone | ComparisonView;
    };
    "compare/samplers": {
      request: SamplersRequest;
      answer: ComparisonView;
      item: FractionDone | ComparisonView;
    };
    "compare/file": {
      request: FileRequest;
      answer: ComparisonView;
      item: FractionDone | ComparisonView;
    };
    "compare/prompts": {
      request: PromptSetRequest;
      answer: ComparedSet;
      item: FractionDone | ComparedSet;
    };
    "compare/read_prompts": {
      request: Request;
      answer: PromptsText;
      item: PromptsText;
    };
    "doctor/read": {
      request: UploadRequest;
      answer: Upload;
      item: Upload;
    };
    "doctor/ids": {
      request: Request;
      answer: string;
      item: string;
    };
    "doctor/view": {
      request: ViewRequest;
      answer: LogitsView;
      item: LogitsView;
    };
    "doctor/why": {
      request: WhyRequest;
      answer: string;
      item: string;
    };
    "doctor/code": {
      request: CodeRequest;
      answer: string;
      item: string;
    };
    "doctor/verdict": {
      request: VerdictRequest;
      answer: VerdictView;
      item: VerdictView;
    };
    "doctor/loop": {
      request: LoopRequest;
      answer: LoopView;
      item: FractionDone | LoopView;
    };
  }
  export interface Request {
    [k: string]: never;
  }
  export interface Config {
    hosted: boolean;
    limits: Limits;
    models: ListedModel[];
    specs: {
      [k: string]: SettingControl;
    };
    engines: {
      [k: string]: EnginePreset;
    };
    engine_apis: string[];
    processors: {
      [k: string]: OfferedProcessor;
    };
  }
  export interface Limits {
    prompt_tokens: number;
    new_tokens: number;
    beams: number;
    upload_bytes: number;
    request_bytes: number;
    top: number;
  }
  export interface ListedModel {
    name: string;
    loaded: boolean;
    description: string;
    size?: string;
    ready: boolean;
    detail?: string;
    examples: Example[];
  }
  export interface Example {
    text: string;
    chat: boolean;
  }
  export interface SettingControl {
    label: string;
    help: string;
    group: string;
    off: any;
    slider: [number, number, number] | null;
    common: boolean;
    tunes: string | null;
    stage: boolean;
    accepts: string;
    number: Number | null;
    options: string[] | null;
  }
  export interface Number {
    low: number;
    high: number;
    whole: boolean;
    above: boolean;
  }
  export interface EnginePreset {
    order: string[];
    has: string[];
    defaults: SettingValues;
  }
  export interface SettingValues {
    strategy?: string;
    seed?: number | null;
    preset?: string;
    order?: string[];
    logit_bias?: {
      [k: string]: number | "-inf";
    };
    repetition_penalty?: number;
    frequency_penalty?: number;
    presence_penalty?: number;
    penalty_window?: number;
    dry_multiplier?: number;
    dry_base?: number;
    dry_allowed_length?: number;
    dry_penalty_last_n?: number;
    dry_sequence_breakers?: string[];
    no_repeat_ngram_size?: number;
    min_new_tokens?: number;
    min_length?: number;
    max_length?: number;
    stop?: string[];
    temperature?: number;
    top_k?: number;
    top_p?: number;
    min_p?: number;
    typical_p?: number;
    epsilon_cutoff?: number;
    eta_cutoff?: number;
    top_n_sigma?: number;
    xtc_probability?: number;
    xtc_threshold?: number;
    num_beams?: number;
    num_beam_groups?: number;
    diversity_penalty?: number;
    length_penalty?: number;
    penalty_alpha?: number;
    json_schema?:
      | {
          [k: string]: any;
        }
      | string
      | null;
    regex?: string | null;
    choices?: string[] | null;
    grammar?: string | null;
  }
  export interface OfferedProcessor {
    help: string;
    arguments: {
      [k: string]: ProcessorArgument;
    };
  }
  export interface ProcessorArgument {
    default: number;
    slider: [number, number, number];
    number: Number;
    accepts: string;
  }
  export interface ModelRequest {
    model: string;
    fingerprint?: string | null;
  }
  export interface ModelDetails {
    name: string;
    loaded: boolean;
    description: string;
    size?: string;
    ready: boolean;
    detail?: string;
    examples: Example[];
    source_kind: "text" | "audio" | null;
    fingerprint: string;
    precision: string;
    quantisation: string | null;
    vocab_size: number;
    context_length: number;
    chat: boolean;
    ids_only: boolean;
    missing: {
      [k: string]: string;
    };
    warnings: string[];
    rows: [string, string][];
    recommended: RecommendedSettings | null;
    first_example: Example;
    opening_example: Example;
    opening_settings: SettingValues;
  }
  export interface RecommendedSettings {
    settings: SettingValues;
    sentence: string;
  }
  export interface LoadProgress {
    progress: string;
    fraction: number | null;
  }
  export interface OpenRequest {
    source: string;
    precision?: string;
    adapter?: string;
    tokenizer?: string;
    name?: string;
  }
  export interface AudioRequest {
    model: string;
    source: string;
  }
  export interface PromptRequest {
    chat?: boolean;
    system?: string;
    earlier?: Message[];
    reply?: string;
    options?: string;
    model: string;
    text: string;
    also?: number[];
  }
  export interface Message {
    role: string;
    content: string;
  }
  export interface ReadPrompt {
    ids: number[];
    labels: {
      [k: string]: string;
    };
    notes: string[];
    turns: TurnOutput[];
  }
  export interface TurnOutput {
    role: string;
    content: string;
    start?: number;
    end?: number;
  }
  export interface DecodeRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    start?: number | null;
  }
  export interface DecodedText {
    prompt: string;
    written: string;
    message: string;
  }
  export interface ConverseRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    messages: Message[];
    reply?: string;
    options?: string;
    is_answer?: boolean;
  }
  export interface AnsweredPrompt {
    ids: number[];
    labels: {
      [k: string]: string;
    };
    notes: string[];
    turns: TurnOutput[];
    kept: number;
  }
  export interface TypedRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    settings?: SettingValues;
    bugs?: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    };
    top?: number;
    scale?: "prob" | "logit" | "logprob";
    token?: number | null;
    number?: number | null;
    text: string;
  }
  export interface TypedTokens {
    position: number;
    ids: number[];
    merged: string;
  }
  export interface LessonTitle {
    id: string;
    title: string;
  }
  export interface ScoreRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    start: number;
  }
  export interface Rating {
    prob: number;
    surprisal: number | null;
    rank: number;
    is_estimate: boolean;
  }
  export interface PositionRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    settings?: SettingValues;
    bugs?: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    };
    top?: number;
    scale?: "prob" | "logit" | "logprob";
    token?: number | null;
    number?: number | null;
  }
  export interface PositionChart {
    rows: ChartRow[];
    columns: CandidateColumn[];
    chosen: number | null;
    mark: string;
    summary: string;
    sentence: string;
    draw: string;
    finish: string | null;
    estimate_reason: string | null;
    redrawn_rank: number | null;
  }
  export interface ChartRow {
    id: number | null;
    label: string;
    text: string;
    cut_by: string | null;
    rank?: number;
  }
  export interface CandidateColumn {
    name: "logit" | "model" | "sampler";
    title: string;
    note: string;
    shape: "bar" | "dot";
    cells: CandidateCell[];
  }
  export interface CandidateCell {
    text: string;
    value: number | null;
    size: number | null;
  }
  export interface EndWithoutChart {
    problem: string;
    finish: string;
  }
  export interface ExplainRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    settings?: SettingValues;
    bugs?: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    };
    top?: number;
    scale?: "prob" | "logit" | "logprob";
    token?: number | null;
    number?: number | null;
    candidate: number;
  }
  export interface StepRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    settings?: SettingValues;
    bugs?: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    };
    top?: number;
    scale?: "prob" | "logit" | "logprob";
    token?: number | null;
    number?: number | null;
    force?: number | null;
    redraw?: number | null;
  }
  export interface TakenStep {
    id: number;
    label: string;
    number: number | null;
    rating: Rating | null;
    view: PositionChart | EndWithoutChart | null;
  }
  export interface ReplayRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    settings?: SettingValues;
    bugs?: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    };
    top?: number;
    scale?: "prob" | "logit" | "logprob";
    token?: number | null;
    number?: number | null;
    draws: RecordedDraw[];
  }
  export interface RecordedDraw {
    position: number;
    number?: number | null;
    seed?: number;
  }
  export interface WhatIf {
    position: number | null;
    id?: number;
    label?: string;
    rank?: number;
    finish?: string;
    is_estimate: boolean;
  }
  export interface ReplayProgress {
    checked: number;
  }
  export interface StagesView {
    columns: string[];
    rows: StagesRow[];
    totals: string[][];
    chosen: number | null;
  }
  export interface StagesRow {
    id: number;
    label: string;
    rank: number | null;
    cells: string[];
  }
  export interface EngineRow {
    engine: string;
    kept: string;
    order: string;
  }
  export interface DrawRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    settings?: SettingValues;
    bugs?: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    };
    top?: number;
    scale?: "prob" | "logit" | "logprob";
    token?: number | null;
    number?: number | null;
    draws?: number;
    batch?: number;
  }
  export interface DrawView {
    bar: Figure;
    sentence: string;
    counts?: Figure;
  }
  export interface Figure {
    data: {
      [k: string]: any;
    }[];
    layout: {
      [k: string]: any;
    };
  }
  export interface NoView {
    problem: string;
  }
  export interface FindRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    settings?: SettingValues;
    bugs?: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    };
    top?: number;
    scale?: "prob" | "logit" | "logprob";
    token?: number | null;
    number?: number | null;
    query: string;
  }
  export interface FoundToken {
    id: number;
    label: string;
    rank: string;
    logit: string;
    prob: string;
    sampler: string;
  }
  export interface SweepRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    settings?: SettingValues;
    bugs?: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    };
    top?: number;
    scale?: "prob" | "logit" | "logprob";
    token?: number | null;
    number?: number | null;
    setting: string;
  }
  export interface PositionsRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    first?: number;
    count?: number;
    ranks?: number;
  }
  export interface PositionsView {
    figure: Figure;
    headers: string[];
    rows: string[][];
  }
  export interface TextRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
  }
  export interface AlongView {
    figure: Figure;
    summary: string;
  }
  export interface LayersRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    settings?: SettingValues;
    bugs?: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    };
    top?: number;
    scale?: "prob" | "logit" | "logprob";
    token?: number | null;
    number?: number | null;
    ranks?: number;
  }
  export interface LayersView {
    tokens: Figure;
    rank: Figure;
  }
  export interface RankRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    texts: string[];
    typed?: string;
  }
  export interface Ranking {
    headers: string[];
    rows: RankedText[];
    notes: string[];
  }
  export interface RankedText {
    text: string;
    cells: string[];
  }
  export interface ConstraintRequest {
    model: string;
    settings: SettingValues;
  }
  export interface MasksRequest {
    model: string;
    fingerprint?: string | null;
    source?: string | null;
    ids: number[];
    prompt_length: number;
    settings: SettingValues;
    start: number;
  }
  export interface MaskReport {
    sentence: string;
    kept: number | null;
    forced: boolean;
    breaks: boolean;
  }
  export interface EngineRequest {
    engine: string;
    settings?: SettingValues;
    bugs?: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    };
  }
  export interface EngineSettings {
    engine: string;
    parameters: {
      [k: string]: any;
    };
    text: string;
    usage: string;
    not_carried: string[];
    notes: string[];
  }
  export interface RunRequest {
    run: SavedRunInput;
  }
  export interface SavedRunInput {
    format?: "logit-playground-run";
    version?: 1 | 2 | 3 | 4;
    model: string;
    fingerprint?: string | null;
    vocab_size: number;
    prompt: SavedPromptInput;
    source?: string | null;
    sampler: SavedSamplerInput;
    samplers: SavedSamplerInput[];
    nodes: SavedNodeInput[];
    conversations?: SavedConversationInput[] | null;
    pieces?: {
      [k: string]: string;
    } | null;
    leaf: number;
    selected: number;
    top?: number;
    scale?: "prob" | "logit" | "logprob";
  }
  export interface SavedPromptInput {
    text: string;
    chat?: boolean;
    system?: string | null;
    reply?: string | null;
    options?: string | null;
  }
  export interface SavedSamplerInput {
    settings?: SettingValues;
    bugs?: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    } | null;
  }
  export interface SavedNodeInput {
    id: number;
    parent: number;
    how: "prompt" | "drawn" | "forced";
    number?: number | null;
    sampler?: number | null;
    prob?: number | null;
    conversation?: number | null;
  }
  export interface SavedConversationInput {
    turns: TurnInput[];
    after?: number | null;
  }
  export interface TurnInput {
    role: string;
    content: string;
    start?: number | null;
    end?: number | null;
  }
  export interface LinkRequest {
    link: string;
  }
  export interface SavedRunOutput {
    format: "logit-playground-run";
    version: 1 | 2 | 3 | 4;
    model: string;
    fingerprint?: string;
    vocab_size: number;
    prompt: SavedPromptOutput;
    source?: string;
    sampler: SavedSamplerOutput;
    samplers: SavedSamplerOutput[];
    nodes: SavedNodeOutput[];
    conversations?: SavedConversationOutput[];
    pieces?: {
      [k: string]: string;
    };
    leaf: number;
    selected: number;
    top: number;
    scale: "prob" | "logit" | "logprob";
  }
  export interface SavedPromptOutput {
    text: string;
    chat: boolean;
    system?: string;
    reply?: string;
    options?: string;
  }
  export interface SavedSamplerOutput {
    settings: SettingValues;
    bugs: string[];
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    };
  }
  export interface SavedNodeOutput {
    id: number;
    parent: number;
    how: "prompt" | "drawn" | "forced";
    number?: number;
    sampler?: number;
    prob?: number;
    conversation?: number;
  }
  export interface SavedConversationOutput {
    turns: TurnOutput[];
    after?: number;
  }
  export interface LessonContents {
    own: LessonTitle[];
    basics: LessonTitle[];
    course: LessonTitle[];
    reference: {
      [k: string]: LessonTitle[];
    };
  }
  export interface LessonRequest {
    lesson: string;
  }
  export interface PitfallLessonView {
    id: string;
    title: string;
    kind: "sampler" | "loop" | "surprise";
    fix: string;
    report: string | null;
    html: PitfallHtml;
    question: Question | null;
    prompt: string;
    chat: boolean;
    sliders: string[];
    dial: LessonSlider | null;
    shifts: boolean;
    variants: VariantView[];
  }
  export interface PitfallHtml {
    lesson: string;
    why: string;
    spot_it: string;
  }
  export interface Question {
    text: string;
    answer: string;
    choices: string[];
    right: number[];
  }
  export interface LessonSlider {
    label: string;
    help: string;
    low: number;
    high: number;
    start: number;
    both_sides: boolean;
    right_at: number | null;
  }
  export interface VariantView {
    name: string;
    description: string;
    settings: SettingValues;
    explore: VariantInExplore | null;
    diff: [string, string][];
    probe: string;
  }
  export interface VariantInExplore {
    bugs: string[];
    settings: SettingValues;
  }
  export interface MarkdownLessonView {
    id: string;
    title: string;
    kind: "markdown";
    model: string | null;
    question: Question | null;
    html: MarkdownLessonHtml;
    prompt: string;
    chat: boolean;
    controls: string[];
    values: {
      [k: string]: number;
    };
    own_sliders: {
      [k: string]: OwnSlider;
    };
    panels: string[];
    has_steps: boolean;
    new_tokens: number;
  }
  export interface MarkdownLessonHtml {
    text: string;
    challenge: string;
    hint: string;
  }
  export interface OwnSlider {
    label: string;
    help: string;
    range: Number;
    step: number;
    start: number;
  }
  export interface SetupRequest {
    lesson: string;
    model: string;
    variant?: string | null;
    prompt?: string | null;
    settings?: SettingValues;
    amount?: number | null;
  }
  export interface LessonResult {
    sides?: SideView[];
    headlines?: {
      unwritten?: Headline;
      same?: Headline;
      shifted?: Headline;
      different?: Headline;
    };
    table?: EvidenceTable | null;
    hidden: WhyHidden | null;
  }
  export interface SideView {
    title: string;
    axis: string;
    is_right: boolean;
    figure: Figure;
    spoken: string;
    facts: string;
  }
  export interface Headline {
    figure: string;
    sentences: string;
  }
  export interface EvidenceTable {
    title: string;
    header: string[];
    rows: string[][];
    marked_column: number | null;
  }
  export interface WhyHidden {
    by: string;
    why: string;
    offer: string | null;
    choices: LessonChoices | null;
  }
  export interface LessonChoices {
    variant: string;
    prompt: string;
    settings: SettingValues;
    amount: number | null;
  }
  export interface SideText {
    side: number;
    prompt: string;
    written: string;
    may_hold_any_token: boolean;
    note: string;
    done: boolean;
    comparison: TextComparison | null;
  }
  export interface TextComparison {
    relation: "unwritten" | "same" | "shifted" | "different";
    shared: number;
  }
  export interface ExperimentRequest {
    lesson: string;
    model: string;
    prompt?: string | null;
    values?: {
      [k: string]: number;
    };
  }
  export interface ExperimentResult {
    tokens: PromptToken[] | null;
    chart: ChartPanel | null;
    draw: DrawPanel | null;
    text: TextPanel | null;
    formulas: Formula[];
    goals: GoalStatus[];
    explore: ExperimentInExplore;
  }
  export interface PromptToken {
    id: number;
    label: string;
  }
  export interface ChartPanel {
    rows: ChartRow[];
    columns: CandidateColumn[];
    chosen: number | null;
    mark: string;
    summary: string;
    after: string;
  }
  export interface DrawPanel {
    stretches: Stretch[];
    number: number;
    picked: string;
  }
  export interface Stretch {
    label: string;
    size: number;
    is_picked: boolean;
  }
  export interface TextPanel {
    prompt: string;
    parts: TextPart[];
    may_hold_any_token: boolean;
    note: string;
  }
  export interface TextPart {
    text: string;
    is_repeat: boolean;
  }
  export interface Formula {
    title: string;
    lines: FormulaLine[];
    note: string;
  }
  export interface FormulaLine {
    name: string;
    rule: string;
    numbers: string;
    result: string;
  }
  export interface GoalStatus {
    label: string;
    wanted: string;
    value: string | null;
    is_met: boolean | null;
  }
  export interface ExperimentInExplore {
    prompt: Example;
    settings: SettingValues;
    token_ids: number[];
  }
  export interface WritingUpdate {
    text: TextPanel;
    goals: GoalStatus[] | null;
  }
  export interface TreeRequest {
    search: SearchRequest;
    pruned?: boolean;
    overview?: boolean;
  }
  export interface SearchRequest {
    chat?: boolean;
    system?: string;
    earlier?: Message[];
    reply?: string;
    options?: string;
    model: string;
    prompt: string;
    settings: SettingValues;
    processors?: {
      [k: string]: {
        [k: string]: number;
      };
    } | null;
    steps: number;
  }
  export interface GrowingTree {
    step: number;
    tree: Figure;
    explained: ExplainedStep[];
    beams: BeamRow[];
    ranks: Figure;
    verdict: string;
    prompt_ids: number[];
    notes: string[];
    steps: number;
    may_hold_any_token: boolean;
    done: boolean;
  }
  export interface ExplainedStep {
    summary: string;
    reasons: string[];
    left: number;
    width: number;
  }
  export interface BeamRow {
    text: string;
    token_ids: number[];
    group: number;
    state: string;
    running_score: string;
    length: number;
    score: string;
  }
  export interface TreeStepRequest {
    search: SearchRequest;
    pruned?: boolean;
    overview?: boolean;
    step: number;
  }
  export interface TreeView {
    step: number;
    tree: Figure;
    explained: ExplainedStep[];
    beams: BeamRow[];
    ranks: Figure;
    verdict: string;
  }
  export interface ContrastiveResult {
    prompt_ids: number[];
    notes: string[];
    steps: number;
    may_hold_any_token: boolean;
    done: boolean;
    labels: string[];
    token_ids: number[];
    overruled: boolean[];
    similarity: Figure;
    likeness: number | null;
  }
  export interface ContrastiveText {
    prompt_ids: number[];
    notes: string[];
    steps: number;
    may_hold_any_token: boolean;
    done: boolean;
    labels: string[];
    token_ids: number[];
    overruled: boolean[];
  }
  export interface ContrastStepRequest {
    search: SearchRequest;
    step: number;
    alpha: number;
  }
  export interface ContrastView {
    figure: Figure;
    rows: ContrastRow[];
    winner: number;
    summary: string;
  }
  export interface ContrastRow {
    id: number;
    label: string;
    confidence: string;
    penalty: string;
    resembles: number;
    resembles_label: string;
    score: string;
    wins: string;
  }
  export interface MeasuredText {
    prompt_ids: number[];
    notes: string[];
    steps: number;
    may_hold_any_token: boolean;
    done: boolean;
    text: string;
    token_ids: number[];
    logprob: string;
    per_token: string;
    repetition: string;
    seconds: string;
  }
  export interface GrowingText {
    prompt_ids: number[];
    notes: string[];
    steps: number;
    may_hold_any_token: boolean;
    done: boolean;
    text: string;
  }
  export interface SamplesRequest {
    search: SearchRequest;
    setting: string;
    values: number[];
    seeds: number[];
  }
  export interface SampleGrid {
    prompt_ids: number[];
    notes: string[];
    columns: SampleColumn[];
    trade_off?: Figure;
    may_hold_any_token: boolean[];
  }
  export interface SampleColumn {
    cells: SampleCell[];
    logprob: string | null;
    repetition: string | null;
    diversity: string | null;
  }
  export interface SampleCell {
    text: string;
    token_ids: number[];
    numbers: number[];
    logprob: string | null;
    ended: boolean;
    problem: string | null;
    done: boolean;
  }
  export interface PartnerRequest {
    model: string;
  }
  export interface Partner {
    name: string;
    ready: boolean;
  }
  export interface ModelsRequest {
    chat?: boolean;
    system?: string;
    earlier?: Message[];
    reply?: string;
    options?: string;
    model: string;
    prompt: string;
    new_tokens?: number;
    other: string;
  }
  export interface ComparisonView {
    names: [string, string];
    notes: string[];
    verdict: "correct" | "bug" | "unknown" | "inconclusive" | "agree" | "differ";
    headline: string;
    findings: string[];
    reply_from: number | null;
    totals: [string, string][];
    prompt_ids: number[];
    written: WrittenText[];
    measures: {
      [k: string]: Figure;
    };
    table: [string[], string[][]];
    first: number;
    selected: number;
    positions: PositionView[];
  }
  export interface WrittenText {
    token_ids: number[];
    text: string;
  }
  export interface PositionView {
    where: string;
    figure: Figure;
    table: [string[], string[][]];
  }
  export interface FractionDone {
    fraction: number;
  }
  export interface ContinuedRequest {
    chat?: boolean;
    system?: string;
    earlier?: Message[];
    reply?: string;
    options?: string;
    model: string;
    prompt: string;
    new_tokens?: number;
  }
  export interface SamplersRequest {
    chat?: boolean;
    system?: string;
    earlier?: Message[];
    reply?: string;
    options?: string;
    model: string;
    prompt: string;
    new_tokens?: number;
    settings: [SettingValues, SettingValues];
    processors?: [
      {
        [k: string]: {
          [k: string]: number;
        };
      },
      {
        [k: string]: {
          [k: string]: number;
        };
      }
    ];
    seed: number;
  }
  export interface FileRequest {
    chat?: boolean;
    system?: string;
    earlier?: Message[];
    reply?: string;
    options?: string;
    model: string;
    prompt: string;
    key: string;
    name: string;
    ids?: string;
    start?: number | null;
    batch?: number | null;
    kind?: string | null;
  }
  export interface PromptSetRequest {
    model: string;
    other: string;
    prompts: string;
    chat?: boolean;
    system?: string;
    new_tokens: number;
  }
  export interface ComparedSet {
    names: [string, string];
    verdict: "correct" | "bug" | "unknown" | "inconclusive" | "agree" | "differ";
    headline: string;
    findings: string[];
    notes: string[];
    scope: string;
    totals: [string, string][];
    cases: CaseView[];
    report: string;
  }
  export interface CaseView {
    line: number;
    title: string;
    status: string;
    broken: boolean;
    open: boolean;
    turns: [string, string][];
    expect: string | null;
    replies: ReplyView[];
    sentence: string;
    candidates: [string[], string[][]];
  }
  export interface ReplyView {
    before: string;
    token: string;
    after: string;
    remark: string;
  }
  export interface PromptsText {
    text: string;
  }
  export interface UploadRequest {
    name?: string;
    shape?: string;
    dtype?: string;
    key?: string;
    header?: boolean | null;
    index?: boolean | null;
    decimal_comma?: boolean | null;
    transpose?: boolean;
    tokenizer?: string;
  }
  export interface Upload {
    key: string;
  }
  export interface ViewRequest {
    logits: string;
    kind?: string;
    tokenizer?: string;
    batch?: number;
    position?: number | null;
    settings?: SettingValues;
    history?: string;
    prompt_length?: number;
    top?: number;
    scale?: "prob" | "logit" | "logprob";
  }
  export interface LogitsView {
    kind: string;
    written: WrittenToken[];
    summary: string;
    warnings: string[];
    notes: string[];
    batch: StepperRange;
    position: StepperRange;
    candidates: CandidatesView | null;
  }
  export interface WrittenToken {
    position: number;
    label: string;
    prob: string;
    shade: number;
  }
  export interface StepperRange {
    at: number;
    count: number;
  }
  export interface CandidatesView {
    rows: ChartRow[];
    columns: CandidateColumn[];
    chosen: number | null;
    mark: string;
    summary: string;
  }
  export interface WhyRequest {
    logits: string;
    kind?: string;
    tokenizer?: string;
    batch?: number;
    position?: number | null;
    settings?: SettingValues;
    history?: string;
    prompt_length?: number;
    candidate: number;
  }
  export interface CodeRequest {
    settings?: SettingValues;
    language: string;
  }
  export interface VerdictRequest {
    logits: string;
    kind?: string;
    tokenizer?: string;
    batch?: number;
    position?: number | null;
    settings?: SettingValues;
    history?: string;
    prompt_length?: number;
    output_is?: "probs" | "logits" | "tokens";
    output: string;
  }
  export interface VerdictView {
    verdict: "correct" | "bug" | "unknown" | "inconclusive" | "agree" | "differ";
    presets: string[];
    pitfalls: string[];
    summary: string;
    findings: FindingView[];
    alternatives: PitfallView[][];
    rows: string[][];
    notes: string[];
  }
  export interface FindingView {
    id: string | null;
    title: string;
    cause: string;
    fix: string;
  }
  export interface PitfallView {
    id: string | null;
    title: string;
  }
  export interface LoopRequest {
    model: string;
    logits?: string | null;
    name?: string;
    ids?: string;
    prompt?: string;
    chat?: boolean | null;
  }
  export interface LoopView {
    verdict: "correct" | "bug" | "unknown" | "inconclusive" | "agree" | "differ";
    summary: string;
    findings: FindingView[];
    source: string;
    rows: (TokenPair | null)[];
    notes: string[];
  }
  export interface TokenPair {
    place: number | null;
    fed: number | null;
    fed_label: string;
    expected: number | null;
    expected_label: string;
  }
  export interface ConstraintMask {
    label: string;
    allowed: string;
  }
  export interface ErrorResponse {
    error: string;
    kind: string;
  }
  export interface LivePosition {
    logits: string;
    isLogprobs: boolean;
    mask: ConstraintMask | null;
    promptLength: number;
    eosIds: number[];
    coin: number;
    number: number | null;
  }
  export interface PlaceInLine {
    place: number;
  }
  export interface ReportData {
    tokens: ReportToken[];
    positions: ReportPosition[];
    samplers: ReportSampler[];
    sliders: ReportSlider[];
    labels: string[];
    selected: number;
    top: number;
    scale: "prob" | "logit" | "logprob";
  }
  export interface ReportToken {
    id: number;
    label: string;
    how: string;
    surprisal: number;
    entropy: number;
  }
  export interface ReportPosition {
    sampler: number;
    view: CandidatesView | null;
    lines: string[];
    live?: LivePosition;
    fixed?: string;
  }
  export interface ReportSampler {
    values: {
      [k: string]: number;
    };
    stages: ReportStage[];
    breakerIds: number[];
    description: string;
  }
  export interface ReportStage {
    slider: string | null;
    label: string;
    function: string;
    options: {
      [k: string]: any;
    };
    readsSign: boolean;
  }
  export interface ReportSlider {
    name: string;
    label: string;
    help: string;
    off: number;
    range: [number, number, number];
  }
}
