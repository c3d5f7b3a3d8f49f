import type { ReleaseEvent } from '../release/events.js';
import type { Picture } from '../release/picture.js';
import type { Result } from '../release/result.js';

/** Something that tells of a command as it runs: the terminal, a CI runner, a file or a chat. */
export interface Reporter {
  hear?(event: ReleaseEvent): void;
  show?(picture: () => Picture, context?: string): void;
  /** It does all that it can before its first `await`, since a second SIGINT waits for nothing. */
  end(ended: Result): void | Promise<void>;
}
