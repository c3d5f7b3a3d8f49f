import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import type { ReleaseEvent } from '../../model/events.js';
import type { Result } from '../../model/result.js';
import { exitCodeOf } from '../exit-codes.js';
import { eventLines } from '../output/events.js';
import { plain, plainJson } from '../output/text.js';
import type { Reporter } from '../reporter.js';

/** Log groups, an error annotation and step outputs. The runner reads its commands from stderr too, so stdout stays ours. */
export class GitHub implements Reporter {
  private isInGroup = false;

  constructor(
    private readonly view: Reporter,
    private readonly outputFile: string | undefined,
  ) {}

  /** A warning or a failure is never folded away. The steps of several clusters mingle, so they get no groups. */
  hear(event: ReleaseEvent): void {
    const opens = (event.type === 'step' || event.type === 'rollback') && event.context === undefined;
    if (opens || event.type === 'failure' || (event.type === 'notice' && event.level === 'warning')) this.endGroup();
    if (opens) command('group', eventLines(event));
    else this.view.hear?.(event);
    this.isInGroup ||= opens;
  }

  show: Reporter['show'] = (liveStatus, context) => this.view.show?.(liveStatus, context);

  end(ended: Result): void {
    this.view.end(ended);
    this.endGroup();
    const { reason, message, failure } = ended;
    if (exitCodeOf(ended) !== 0) {
      const cause = ended.clusters?.find((each) => each.reason === reason)?.message.split('\n') ?? [];
      const title = `rollout: ${plain(reason)}`.replace(/[%:,]/g, encodeURIComponent);
      command(`error title=${title}`, [...cause, ...message.split('\n'), ...(failure?.hint ? [failure.hint] : [])]);
    }
    if (this.outputFile) appendFileSync(this.outputFile, outputsOf(ended));
  }

  private endGroup(): void {
    if (this.isInGroup) command('endgroup', []);
    this.isInGroup = false;
  }
}

function command(name: string, lines: string[]): void {
  process.stderr.write(`::${name}::${lines.map((line) => plain(line).replaceAll('%', '%25')).join('%0A')}\n`);
}

function outputsOf(ended: Result): string {
  const { outcome, reason, restored, id, message, workloads } = ended;
  const outputs = {
    ...{ outcome, reason, restored, id },
    message: message.split('\n').map(plain).join('\n'),
    weight: workloads[0]?.actualWeight,
    'preview-service': workloads.find(({ previewService }) => previewService)?.previewService,
    json: plainJson(ended),
  };
  // No value can hold a delimiter that is drawn after it was written.
  const delimiter = randomUUID();
  return Object.entries(outputs)
    .map(([name, value]) => `${name}<<${delimiter}\n${value ?? ''}\n${delimiter}\n`)
    .join('');
}
