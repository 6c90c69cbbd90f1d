// What `plantbench review` writes into data.js.

/** For each stage, the first frame that shows it, or null for never. */
type Frames = (number | null)[];

interface Answer {
  frames: Frames;
  /** "unsown", "unusable" or empty. */
  status: string;
}

interface Pot {
  name: string;
  /** The number in the names of its pictures. */
  strip: number;
  timeline: number;
  /** The frames of its overview. */
  moments: number[];
  suggested: Frames;
  /** Whether the later stages have no suggestion. */
  firstStageOnly: boolean;
  /** What the time-lapse's onsets.csv says. */
  saved: Answer | null;
}

interface OnsetsData {
  /** Tells this experiment's work from another's in the browser's storage. */
  key: string;
  title: string;
  stages: string[];
  columns: string[];
  /** The rows of the time-lapse's onsets.csv, each after its pot's name. */
  rows: [string, string[]][];
  sheetColumns: number;
  margin: number;
  timelines: string[][];
  pots: Pot[];
}

interface Camera {
  folder: string;
  firstTray: string;
  picture: string;
  width: number;
  height: number;
}

interface Window {
  DATA: OnsetsData & { cameras: Camera[] };
}
