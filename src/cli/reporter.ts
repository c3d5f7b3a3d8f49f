import type { LiveStatus } from '../engine/live-status.js';
import type { ReleaseEvent } from '../model/events.js';
import type { Result } from '../model/result.js';

/** Something that tells of a command as it runs: the terminal, a CI runner, a file or a chat. */
export interface Reporter {
  hear?(event: ReleaseEvent): void;
  show?(liveStatus: () => LiveStatus, context?: string): void;
  /** It does all that it can before its first `await`, since a second SIGINT waits for nothing. */
  end(ended: Result): void | Promise<void>;
}
