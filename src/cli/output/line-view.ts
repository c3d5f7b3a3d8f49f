import type { LiveStatus } from '../../engine/live-status.js';
import { roughly } from '../../model/duration.js';
import type { ReleaseEvent } from '../../model/events.js';
import type { Reporter } from '../reporter.js';
import { eventLines } from './events.js';
import { printLines } from './text.js';

/** CI runners end a job that is silent for long. */
const SIGN_OF_LIFE_MS = 30_000;
/** A slow step would otherwise seem to stand at its first count. */
const NEW_COUNT_MS = 10_000;

/** Progress for a log: a line for each event, but not for each count of pods. */
export class LineView implements Reporter {
  private readonly liveStatuses = new Map<string | undefined, () => LiveStatus>();
  /** By context, those of the step under way, without their numbers, and when each was last told. */
  private readonly waits = new Map<string | undefined, Map<string, number>>();
  private readonly silence = setInterval(() => this.sayAlive(), SIGN_OF_LIFE_MS).unref();

  hear(event: ReleaseEvent): void {
    if (event.type === 'step' || event.type === 'rollback') this.waits.delete(event.context);
    if (event.type === 'waiting' && this.isRepeated(event)) return;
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

  private isRepeated({ context, workload, why }: ReleaseEvent & { type: 'waiting' }): boolean {
    const told = this.waits.get(context) ?? new Map<string, number>();
    const wait = `${workload} ${why.replace(/(?<=^| )\d+(?= )|(?<=\bpod)s\b/g, '')}`;
    const isRepeated = performance.now() - (told.get(wait) ?? Number.NEGATIVE_INFINITY) < NEW_COUNT_MS;
    if (!isRepeated) this.waits.set(context, told.set(wait, performance.now()));
    return isRepeated;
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
