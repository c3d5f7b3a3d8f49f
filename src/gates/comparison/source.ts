import type { Failure } from '../../model/reconciler.js';
import type { Answers, Judge, Sides } from './judges.js';

/** With fewer requests on a side, a window goes on. */
export const FEWEST_REQUESTS = 20;

/** Where the evidence for a comparison comes from. */
export interface Source {
  /** Such as ` for GET /cart`. */
  title: string;
  subjects: Judge['subject'][];
  /** Yields nothing now and then while a window lasts, so that the deadline can be kept. */
  windows: AsyncIterable<Sides<Answers> | undefined>;
  /** Reading costs nothing, so it goes on after a pass for as long as the step lasts. */
  readsOn?: boolean;
  /** Called once, at the end. It returns what a failure should show. */
  finish(): Partial<Failure>;
}
