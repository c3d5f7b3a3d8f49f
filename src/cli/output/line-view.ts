import { roughly } from '../../plan/duration.js';
import type { ReleaseEvent } from '../../release/events.js';
import type { Picture } from '../../release/picture.js';
import type { Reporter } from '../reporter.js';
import { eventLines } from './events.js';
import { printLines } from './text.js';

/** CI runners end a job that is silent for long. */
const SIGN_OF_LIFE_MS = 30_000;

/** Progress for a log: a line for each event. */
export class LineView implements Reporter {
  private readonly pictures = new Map<string | undefined, () => Picture>();
  private readonly silence = setInterval(() => this.sayAlive(), SIGN_OF_LIFE_MS).unref();

  hear(event: ReleaseEvent): void {
    const lines = eventLines(event);
    printLines(lines);
    if (lines.length > 0) this.silence.refresh();
  }

  show(picture: () => Picture, context?: string): void {
    this.pictures.set(context, picture);
  }

  end(): void {
    clearInterval(this.silence);
  }

  private sayAlive(): void {
    const elapsed = roughly(performance.now());
    const places = [...this.pictures].map(([context, picture]) => {
      const { step, steps, phase, waiting } = picture().release;
      const why = phase === 'paused' ? 'paused' : waiting?.why;
      return `${context === undefined ? '' : `${context} `}at step ${step} of ${steps.length}${why ? `: ${why}` : ''}`;
    });
    printLines([`  still ${places.join('; ') || 'working'} (${elapsed})`]);
  }
}
