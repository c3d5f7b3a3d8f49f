import type { ReleaseEvent } from '../../model/events.js';
import type { Result } from '../../model/result.js';
import { eventLines, failureLines } from '../output/events.js';
import { answerLines, endingLines, markOf } from '../output/result.js';
import { plain, shorten } from '../output/text.js';
import type { Reporter } from '../reporter.js';

/** With these, a summary stays below the mebibyte that GitHub takes. */
const MOST_LINES = 500;
const LONGEST_LINE = 300;
const MOST_BLOCK_BYTES = 200_000;

/** A command's ending, failure, timeline and diff as Markdown. */
export class Summary implements Reporter {
  private readonly timeline: string[] = [];
  private readonly diffs = new Map<string | undefined, string[]>();

  constructor(
    private readonly command: string,
    private readonly write: (markdown: string) => void,
  ) {}

  hear(event: ReleaseEvent): void {
    if (event.type === 'planned') this.diffs.set(event.context, event.diff);
    const time = `${(performance.now() / 1000).toFixed(1)}s`.padStart(7);
    this.timeline.push(...eventLines(event).map((line) => `${time}  ${line}`));
  }

  end(ended: Result): void {
    const { outcome, restored, failure, clusters = [ended] } = ended;
    const rollback = outcome !== 'failed' ? '' : restored ? ', and rolled back' : ', and not rolled back';
    const answer = clusters.flatMap(answerLines);
    const diff = [...this.diffs].flatMap(([context, lines]) => (context ? [`# ${context}`, ...lines] : lines));
    const parts = [
      `## ${markOf(ended)} rollout ${this.command}: ${outcome}${rollback}`,
      block(endingLines(ended)),
      section('Failure', block(failure ? failureLines(failure) : [])),
      section('Timeline', block(answer.length > 0 ? [] : this.timeline)),
      section('Changes', block(diff, 'diff')),
      block(answer, clusters.some((each) => 'diff' in each) ? 'diff' : 'text'),
    ];
    this.write(`${parts.filter(Boolean).join('\n\n')}\n`);
  }
}

function section(title: string, body: string): string {
  return body && `### ${title}\n\n${body}`;
}

/** Only in a code block is text safe from every renderer's links, images, mentions and HTML. */
function block(lines: string[], language = 'text'): string {
  if (lines.length === 0) return '';
  const text = abridged(
    lines.map((line) => shorten(plain(line), LONGEST_LINE)),
    MOST_LINES,
  );
  const fence = '`'.repeat(Math.max(2, ...(text.match(/`+/g) ?? []).map(({ length }) => length)) + 1);
  return `${fence}${language}\n${text}\n${fence}`;
}

/** The start and the end tell most. */
function abridged(lines: string[], most: number): string {
  const half = Math.floor(most / 2);
  const gap = `… ${lines.length - 2 * half} more lines …`;
  const text = (lines.length > most ? [...lines.slice(0, half), gap, ...lines.slice(-half)] : lines).join('\n');
  return Buffer.byteLength(text) > MOST_BLOCK_BYTES ? abridged(lines, half) : text;
}
