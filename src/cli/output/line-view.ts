import type { LiveStatus } from '../../engine/live-status.js';
import { roughly } from '../../model/duration.js';
import type { ReleaseEvent } from '../../model/events.js';
import type { Reporter } from '../reporter.js';
import { eventLines } from './events.js';
import { printLines } from './text.js';

/** CI runners end a job that is silent for long. */
const SIGN_OF_LIFE_MS = 30_000;

/** Progress for a log: a line for each event. */
export class LineView implements Reporter {
  private readonly liveStatuses = new Map<string | undefined, () => LiveStatus>();
  private readonly silence = setInterval(() => this.sayAlive(), SIGN_OF_LIFE_MS).unref();

  hear(event: ReleaseEvent): void {
    const lines = eventLines(event);
    printLines(lines);
    if (lines.length > 0) this.silence.refresh();
  }

  show(liveStatus: () => LiveStatus, context?: string): void {
    this.liveStatuses.set(context, liveStatus);
  }

  end(): void {
    clearInterval(this.silence);
  }

  private sayAlive(): void {
    const elapsed = roughly(performance.now());
    const places = [...this.liveStatuses].map(([context, liveStatus]) => {
      const { step, steps, phase, waiting } = liveStatus().release;
      const why = phase === 'paused' ? 'paused' : waiting?.why;
      return `${context === undefined ? '' : `${context} `}at step ${step} of ${steps.length}${why ? `: ${why}` : ''}`;
    });
    printLines([`  still ${places.join('; ') || 'working'} (${elapsed})`]);
  }
}
