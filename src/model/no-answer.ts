import type { Failure } from './reconciler.js';

/** A gate has tried for long enough. It fails with this, from however deep it was thrown. */
export class NoAnswer extends Error {
  override readonly name = 'NoAnswer';

  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}
