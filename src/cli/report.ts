import { stripVTControlCharacters } from 'node:util';
import type { Failure } from '../member/member.js';
import { describeStep } from '../plan/steps.js';
import { describeFailure } from '../release/conclusion.js';
import type { ReleaseEvent } from '../release/events.js';
import type { History } from '../release/history.js';
import type { DryRun } from '../release/previews.js';
import type { Outcome, Result } from '../release/result.js';
import type { Status } from '../release/status.js';
import { dryRunLines, historyLines, statusLines } from './tables.js';

const MARKS: Record<Outcome, string> = {
  succeeded: '✔',
  unchanged: '✔',
  paused: '⏸',
  aborted: '↩',
  failed: '✖',
  refused: '✖',
};

/** Text from the cluster stays text: it moves no cursor, and a CI runner finds no command of its own in it. */
export function printLines(lines: string[], stream: NodeJS.WriteStream = process.stderr): void {
  const plain = lines.map((line) =>
    stripVTControlCharacters(line)
      .replace(/[\t\n\r]+/g, ' ')
      .replace(/\p{Cc}/gu, '')
      .replace(/^(\s*):(?=:)|(#)(?=#(?:vso)?\[)/g, (match) => `${match} `),
  );
  stream.write(plain.map((line) => `${line}\n`).join(''));
}

export function printProgress(event: ReleaseEvent): void {
  printLines(progressLines(event));
}

function progressLines(event: ReleaseEvent): string[] {
  switch (event.type) {
    case 'connected':
      return [`context ${event.context}, namespace ${event.namespace}`];
    case 'started':
      return startLines(event);
    case 'step':
      return [`[${event.number}/${event.of}] ${describeStep(event.step)}`];
    case 'waiting':
      return [`  ${event.workload}: ${event.why}`];
    case 'notice':
      return [`${event.level === 'warning' ? '!' : ' '} ${event.workload ? `${event.workload}: ` : ''}${event.text}`];
    case 'failure':
      return failureLines(event.failure);
    case 'rollback':
      return ['rolling back'];
  }
}

function startLines({ resumed, strategy, id, images }: Extract<ReleaseEvent, { type: 'started' }>): string[] {
  const release = `${resumed ? 'continuing ' : ''}${strategy} release ${id}`;
  const workloads = Object.entries(images).map(([workload, byContainer]) => {
    const changes = Object.entries(byContainer).map((pair) => pair.join('='));
    return changes.length > 0 ? `${workload} to ${changes.join(', ')}` : workload;
  });
  return workloads.length === 1 ? [`${release}: ${workloads[0]}`] : [release, ...workloads.map((line) => `  ${line}`)];
}

function failureLines({ workload, message, detail, pod, node, logs = [] }: Failure): string[] {
  const place = pod && `pod ${pod}${node ? ` on ${node}` : ''}`;
  const cause = detail && place ? `${detail.trim()} (${place})` : (detail ?? place);
  return [
    `✖ ${workload ? `${workload}: ` : ''}${message}`,
    ...(cause ? [`    ${cause}`] : []),
    ...logs.map((line) => `    │ ${line}`),
  ];
}

export function printResult(ended: Result | Status | History | DryRun, asJson: boolean): void {
  if (asJson) process.stdout.write(`${JSON.stringify(ended, null, 2)}\n`);
  if ('release' in ended || 'history' in ended) {
    if (!asJson) printLines('release' in ended ? statusLines(ended) : historyLines(ended), process.stdout);
    return;
  }
  if ('diff' in ended) {
    const gates = ended.gates.map((line) => `gate: ${line}`);
    printLines([...dryRunLines(ended), ...gates], asJson ? process.stderr : process.stdout);
  }

  // A failure was printed when it happened, so what is left to say is how its rollback went.
  const isRolledBack = ended.outcome === 'failed' && ended.restored && ended.id !== null;
  const said = ended.failure && isRolledBack ? `${describeFailure(ended.failure)}\n` : '';
  const [first = '', ...rest] = ended.message.slice(ended.message.startsWith(said) ? said.length : 0).split('\n');
  const took = ended.id && ended.outcome !== 'unchanged' ? ` (${(performance.now() / 1000).toFixed(1)}s)` : '';
  printLines([
    `${isRolledBack ? '↩' : MARKS[ended.outcome]} ${first}${took}`,
    ...[...rest, ...(ended.outcome === 'failed' && ended.failure?.hint ? [ended.failure.hint] : [])].map(
      (line) => `  ${line.trim()}`,
    ),
    ...ended.next.map((command) => `  next: ${command}`),
  ]);
}
