import { styleText } from 'node:util';
import type { LiveStatus } from '../../engine/live-status.js';
import type { ReleaseEvent } from '../../model/events.js';
import type { Result } from '../../model/result.js';
import type { Reporter } from '../reporter.js';
import { eventLines } from './events.js';
import { frameOf } from './frame.js';
import { clip, type Line, plain, type Style } from './text.js';

const FRAME_MS = 200;
/** The frame shows these. */
const IN_THE_FRAME = ['started', 'step', 'waiting', 'passed'];
/** A line that wrapped would be a row that the next frame does not erase. */
const [WRAP_OFF, WRAP_ON] = ['\x1b[?7l', '\x1b[?7h'];

/** Progress for a terminal: a frame that is redrawn, with warnings and failures scrolling away above it. */
export class LiveView implements Reporter {
  private readonly liveStatuses = new Map<string | undefined, () => LiveStatus>();
  private readonly timer = setInterval(() => this.draw(), FRAME_MS).unref();
  private drawn: string[] = [];

  /** A run that only watches has not seen the last moment, so it keeps no frame. */
  constructor(
    private readonly screen: NodeJS.WriteStream,
    private readonly keepsLastFrame: boolean,
  ) {}

  hear(event: ReleaseEvent): void {
    if (event.type === 'started' || (IN_THE_FRAME.includes(event.type) && this.liveStatuses.size > 0)) return;
    const style =
      event.type === 'failure' ? 'red' : 'level' in event && event.level === 'warning' ? 'yellow' : undefined;
    const lines = eventLines(event).map((line, index) => this.paint(plain(line), index === 0 ? style : undefined));
    this.replace(this.drawn, lines);
  }

  show(liveStatus: () => LiveStatus, context?: string): void {
    this.liveStatuses.set(context, liveStatus);
    this.draw();
  }

  end({ outcome }: Result): void {
    clearInterval(this.timer);
    const isKept = this.keepsLastFrame && ['succeeded', 'paused', 'detached'].includes(outcome);
    const frame = isKept ? this.frame(outcome === 'succeeded') : [];
    this.replace(frame.length > 0 ? [...frame, ''] : []);
    this.liveStatuses.clear();
    this.drawn = [];
  }

  private draw(): void {
    const frame = this.frame(false);
    if (frame.join('\n') !== this.drawn.join('\n')) this.replace(frame);
  }

  private frame(isFinished: boolean): string[] {
    const [columns, height] = [this.screen.columns || 80, (this.screen.rows || 24) - 2];
    const rows = Math.floor(height / this.liveStatuses.size);
    const lines = [...this.liveStatuses].flatMap(([context, liveStatus]) =>
      frameOf(liveStatus(), { rows, now: Date.now(), context, isFinished }),
    );
    const paintLine = (line: Line): string =>
      clip(line, columns)
        .map(({ text, style }) => this.paint(text, style))
        .join('');
    return lines.slice(-height).map(paintLine);
  }

  private replace(frame: string[], above: string[] = []): void {
    const erase = this.drawn.length > 0 ? `\r\x1b[${this.drawn.length}A\x1b[J` : '';
    const rowsOf = (lines: string[]): string => lines.map((line) => `${line}\n`).join('');
    this.screen.write(erase + rowsOf(above) + (frame.length > 0 ? WRAP_OFF + rowsOf(frame) + WRAP_ON : ''));
    this.drawn = frame;
  }

  private paint(text: string, style: Style | undefined): string {
    return style && this.screen.hasColors() ? styleText(style, text, { validateStream: false }) : text;
  }
}
