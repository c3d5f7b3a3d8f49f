import type { LiveStatus, ReleaseStatus } from '../../engine/live-status.js';
import { groupBy } from '../../group-by.js';
import { roughly } from '../../model/duration.js';
import { isAtRest, isGoingBack } from '../../store/state.js';
import { type Line, span } from './text.js';
import { workloadLines } from './workload-lines.js';

const MOST_GATES = 4;
/** A run renews its lock every few seconds. */
const SILENT_MS = 30_000;

export interface Setting {
  rows: number;
  now: number;
  context?: string;
  isFinished: boolean;
}

/** The live view of one release, in at most `rows` lines. */
export function frameOf({ release, workloads }: LiveStatus, setting: Setting): Line[] {
  const head = [titleLine(release, setting), ...planLines(release, setting)];
  const gates = gateLines(release);
  const body = workloadLines(workloads, setting.rows - head.length - gates.length - 1);
  return [...head, ...(body.length > 0 ? [[], ...body] : []), ...gates].slice(0, Math.max(1, setting.rows));
}

function titleLine({ id, strategy, startedAt, phase, holder, lastHeardFrom }: ReleaseStatus, setting: Setting): Line {
  const { now, context } = setting;
  const silence = now - Date.parse(lastHeardFrom);
  return [
    span(`${context === undefined ? '' : `${context}: `}${strategy} release ${id}`, 'bold'),
    span(`  ${roughly(now - Date.parse(startedAt))}`, 'dim'),
    ...(phase === 'halted' ? [span('  failed, and not rolled back', 'red')] : []),
    ...(holder && !isAtRest({ phase }) && silence > SILENT_MS
      ? [span(`  silent for ${roughly(silence)}`, 'yellow')]
      : []),
  ];
}

/** A long plan shows the steps around the current one. */
function planLines(release: ReleaseStatus, { rows, now, isFinished }: Setting): Line[] {
  const { steps, step, phase, waiting, failure } = release;
  const shown = Math.max(1, Math.floor(rows / 3));
  const first = Math.max(0, Math.min(step - 1 - Math.floor(shown / 3), steps.length - shown));
  const remaining = waiting?.until ? Date.parse(waiting.until) - now : 0;
  const wait: Line[] = waiting
    ? [[span('       '), span(remaining > 0 ? `${roughly(remaining)} left  ` : '', 'cyan'), span(waiting.why, 'dim')]]
    : [];
  return steps.slice(first, first + shown).flatMap((text, index): Line[] => {
    const number = first + index + 1;
    const label = `${String(number).padStart(2)}. ${text}`;
    if (number < step || isFinished) return [[span(' ✔ ', 'green'), span(label)]];
    if (number > step) return [[span(`   ${label}`, 'dim')]];
    if (phase === 'paused') return [[span(' ⏸ ', 'yellow'), span(label, 'bold')]];
    if (!isGoingBack(release) && !failure) return [[span(' ▸ ', 'cyan'), span(label, 'bold')], ...wait];
    const back: Line[] = isGoingBack(release) ? [[span(' ↩     rolling back', 'yellow')], ...wait] : [];
    return [[span(' ✖ ', 'red'), span(label)], ...back];
  });
}

function gateLines({ gates, failure, phase }: ReleaseStatus): Line[] {
  const isSummed = gates.length > MOST_GATES;
  const isForOne = gates.every(({ workload }) => workload === gates[0]?.workload);
  const lines = groupBy(gates, (finding) => (isSummed ? finding.gate : finding)).flatMap((group): Line[] => {
    const [{ gate, workload, passed, progress = [] }] = group;
    const passes = group.filter((each) => each.passed !== null).length;
    const hasFailed = failure?.gate === gate && group.some((each) => each.workload === failure.workload);
    const mark = hasFailed ? span(' ✖ ', 'red') : passes === group.length ? span(' ✔ ', 'green') : span(' … ', 'cyan');
    const pending = hasFailed ? failure.message : phase === 'running' ? 'running' : 'stopped';
    const text = isSummed ? `${passes} of ${group.length} workloads have passed` : (passed ?? pending);
    const evidence = isSummed ? [] : progress.map((line): Line => [span(`     ${line}`, 'dim')]);
    return [[mark, span(isForOne || isSummed ? gate : `${workload} ${gate}`), span(`  ${text}`, 'dim')], ...evidence];
  });
  return lines.length > 0 ? [[], ...lines] : [];
}
