import type { History } from '../../commands/history.js';
import type { Overview } from '../../commands/overview.js';
import type { Status } from '../../commands/status.js';
import { describeFailure } from '../../engine/conclusion.js';
import type { Outcome, Result } from '../../model/result.js';
import type { DryRun } from '../../planner/dry-run.js';
import { dryRunLines, historyLines, overviewLines, statusLines } from './tables.js';
import { plainJson, printLines } from './text.js';

type Ended = Result | Status | Overview | History | DryRun;

const MARKS: Record<Outcome, string> = {
  succeeded: '✔',
  unchanged: '✔',
  paused: '⏸',
  detached: '▸',
  aborted: '↩',
  failed: '✖',
  refused: '✖',
};

export function printResult(ended: Result, asJson: boolean): void {
  if (asJson) process.stdout.write(`${plainJson(ended, 2)}\n`);
  for (const one of ended.clusters ?? [{ ...ended, context: undefined }]) {
    const answer = answerLines(one);
    const heading = one.context !== undefined && answer.length > 0 ? [`== ${one.context}`] : [];
    if (!asJson) printLines([...heading, ...answer], process.stdout);
    else if ('diff' in one) printLines([...heading, ...answer]);
  }
  printLines(endingLines(ended, ` (${(performance.now() / 1000).toFixed(1)}s)`));
}

/** What was asked for, as against how the command went. */
export function answerLines(ended: Ended): string[] {
  if ('release' in ended) return statusLines(ended);
  if ('releases' in ended) return overviewLines(ended);
  if ('history' in ended) return historyLines(ended);
  return 'diff' in ended ? [...dryRunLines(ended), ...ended.gates.map((line) => `gate: ${line}`)] : [];
}

export function endingLines(ended: Ended, took = ''): string[] {
  if ('release' in ended || 'releases' in ended || 'history' in ended) return [];
  const next = ended.next.map((command) => `  next: ${command}`);
  const time = ended.id && ended.outcome !== 'unchanged' ? took : '';
  if (ended.clusters) {
    const each = ended.clusters.flatMap((one) =>
      endingLines({ ...one, next: [] }).map((line) => `${one.context}: ${line}`),
    );
    return each.length > 0 ? [...each, `${markOf(ended)} ${ended.message}${time}`, ...next] : [];
  }
  // A failure was printed when it happened, so what is left to say is how its rollback went.
  const said = ended.failure && isRolledBack(ended) ? `${describeFailure(ended.failure)}\n` : '';
  const [first = '', ...rest] = ended.message.slice(ended.message.startsWith(said) ? said.length : 0).split('\n');
  const hint = ended.outcome === 'failed' && ended.failure?.hint ? [ended.failure.hint] : [];
  const notes = ended.notes ? ['NOTES:', ...ended.notes.trimEnd().split('\n')] : [];
  return [
    `${markOf(ended)} ${first}${time}`,
    ...[...rest, ...hint].map((line) => `  ${line.trim()}`),
    ...notes,
    ...next,
  ];
}

export function markOf(ended: Result): string {
  if (ended.reason === 'NotStarted') return '–';
  return isRolledBack(ended) ? '↩' : MARKS[ended.outcome];
}

function isRolledBack({ outcome, restored, id }: Result): boolean {
  return outcome === 'failed' && restored && id !== null;
}
