import type { History, WorkloadHistory } from '../../commands/history.js';
import type { Overview } from '../../commands/overview.js';
import type { Status } from '../../commands/status.js';
import { titleFor, titlesAmong } from '../../engine/conclusion.js';
import type { ReleaseStatus } from '../../engine/live-status.js';
import { roughly } from '../../model/duration.js';
import type { Split } from '../../model/reconciler.js';
import type { DryRun } from '../../planner/dry-run.js';
import type { WorkloadStatus } from '../../reconcilers/workload/status.js';
import { failureLines } from './events.js';

const MOST_COLUMNS = 3;

export function statusLines(status: Status): string[] {
  const { message, release, workloads, isolated, next, apps } = status;
  if (apps !== undefined) return inventoryLines(status);
  return [
    ...message.split('\n'),
    ...driftLines(status),
    ...(release ? releaseLines(release) : causeLines(workloads.find((each) => each.lastRelease?.cause)?.lastRelease)),
    ...workloads.flatMap(workloadLines),
    ...table(
      ['ISOLATED POD', 'FROM', 'STATE', 'RESTARTS', 'NODE'],
      isolated.map((pod) => [pod.name, pod.workload, pod.state, String(pod.restarts), pod.node ?? '']),
    ),
    ...(next.length > 0 ? ['', ...next.map((command) => `next: ${command}`)] : []),
  ];
}

function causeLines(last: WorkloadHistory['rolledBack'] | null): string[] {
  if (!last?.cause) return [];
  const [first = '', ...evidence] = failureLines(last.cause);
  const how = last.outcome === 'failed' ? 'failed, and was rolled back' : 'was aborted';
  return ['', `Release ${last.id} ${how}: ${first.replace(/^✖ /, '')}`, ...evidence];
}

function inventoryLines({ message, apps, workloads }: Status): string[] {
  const rows = workloads.map((each) => [
    titleFor(each),
    `${each.readyPods}/${each.replicas}`,
    String(each.revision ?? '-'),
    each.lastRelease ? `${each.lastRelease.id} ${each.lastRelease.outcome}` : '-',
  ]);
  return [
    ...`${message}${rows.length + (apps?.length ?? 0) > 0 ? '' : ' It has no workloads.'}`.split('\n'),
    ...table(
      ['APP', 'REVISION', 'STATUS'],
      apps?.map(({ name, revision, status }) => [name, String(revision), status]) ?? [],
    ),
    ...table(['WORKLOAD', 'READY', 'REVISION', 'LAST RELEASE'], rows),
  ];
}

function driftLines({ app, drift }: Status): string[] {
  if (!app || drift === undefined) return [];
  if (drift === null) return [`This account may not read all of app "${app.name}", so what has drifted is not known.`];
  if (app.revision === null) return [`App "${app.name}" has no deployed revision.`];
  const title = titlesAmong(drift);
  const count =
    drift.length === 0 ? 'nothing has' : drift.length === 1 ? '1 object has' : `${drift.length} objects have`;
  const rows = drift.map((each) => [title(each), each.isMissing ? 'it is missing' : each.fields.join(', ')]);
  return [
    `App "${app.name}" is at revision ${app.revision}, and ${count} drifted from it.`,
    ...table(['OBJECT', 'DRIFT'], rows),
  ];
}

export function overviewLines({ message, releases }: Overview): string[] {
  const rows = releases.map(
    ({ namespace, workloads: [first = '', ...more], id, strategy, phase, step, steps, startedAt }) => [
      namespace,
      `${first}${more.length > 0 ? ` +${more.length}` : ''}`,
      id,
      strategy,
      `${phase} ${step}/${steps.length}`,
      roughly(Date.now() - Date.parse(startedAt)),
    ],
  );
  return [message, ...table(['NAMESPACE', 'WORKLOAD', 'ID', 'STRATEGY', 'STATE', 'AGE'], rows)];
}

function releaseLines(release: ReleaseStatus): string[] {
  const { steps, step, gates, expiresAt, watchers, holder } = release;
  const left = expiresAt === null ? undefined : Date.parse(expiresAt) - Date.now();
  const expiry = left !== undefined && (left > 0 ? `The pause expires in ${roughly(left)}` : 'The pause has expired');
  return [
    ...steps.map((text, index) => `  ${index + 1 < step ? '✔' : index + 1 === step ? '▸' : ' '} ${text}`),
    ...gates.flatMap(({ workload, gate, passed }) => (passed ? `  ✔ ${workload}: ${gate}: ${passed}` : [])),
    ...attendanceLines(release),
    ...(expiry ? [`${expiry}${watchers.length > 0 || holder ? '' : ', but only a watcher aborts it'}.`] : []),
  ];
}

/** Who has the release in hand. */
function attendanceLines({ phase, holder, lastHeardFrom, watchers }: ReleaseStatus): string[] {
  const ago = (time: string): string => `${roughly(Date.now() - Date.parse(time))} ago`;
  const watched = watchers.map(
    ({ name, lastHeardFrom }) => `It is watched by ${name}, last heard from ${ago(lastHeardFrom)}.`,
  );
  if (!holder && watched.length > 0) return watched;
  if (!holder && (phase === 'paused' || phase === 'halted'))
    return [
      `Its last run ended ${ago(lastHeardFrom)}. Nothing watches it now${phase === 'paused' ? '; `rollout watch` would' : ''}.`,
    ];
  const remedy = phase === 'paused' ? 'nothing watches it' : `resume${phase === 'pruning' ? '' : ' or abort'}`;
  const advice = watched.length > 0 ? '' : ` If that run has died, ${remedy}.`;
  return [`Its run${holder ? ` (${holder})` : ''} was last heard from ${ago(lastHeardFrom)}.${advice}`, ...watched];
}

function workloadLines(workload: WorkloadStatus): string[] {
  const { replicas, heldPods, paused, lastRelease, revisions, services } = workload;
  const label = (name: string): string => {
    const revision = revisions.find((each) => each.name === name)?.revision;
    return revision ? `revision ${revision}` : 'the candidate';
  };
  const facts = [
    `${replicas} replicas`,
    ...(heldPods ? [`${heldPods} held by its partition`] : []),
    ...(paused ? ['paused'] : []),
    ...(lastRelease ? [`last release ${lastRelease.id} ${lastRelease.outcome}`] : []),
  ];
  const revisionRows = revisions.map((each) => [
    each.revision ? `${each.revision} (${each.role})` : each.role,
    `${each.readyPods}/${each.replicas}`,
    `${each.share}%`,
    pairs(each.images, ' '),
  ]);
  const podRows = revisions.flatMap((each) =>
    each.pods.map((pod) => [
      pod.name,
      String(each.revision ?? each.role),
      pod.state,
      String(pod.restarts),
      pod.node ?? '',
    ]),
  );
  const serviceRows = services.map((service) => [
    `${service.name}${service.pinned ? ' (pinned)' : ''}`,
    Object.entries(service.selects)
      .map(([name, count]) => `${count} of ${label(name)}`)
      .join(', ') || 'no ready pod',
    pairs(service.selector, ','),
  ]);
  return [
    '',
    `${titleFor(workload)}: ${facts.join(', ')}`,
    ...table(['REVISION', 'READY', 'SHARE', 'IMAGES'], revisionRows),
    ...table(['SERVICE', 'SELECTS', 'SELECTOR'], serviceRows),
    ...table(['POD', 'REVISION', 'STATE', 'RESTARTS', 'NODE'], podRows),
  ];
}

export function historyLines({ history }: History): string[] {
  const linesOf = ({ revisions, changes, rolledBack, ...workload }: WorkloadHistory, index: number): string[] => {
    const isApp = workload.kind === 'App';
    const rows = revisions.map((each) => [
      `${each.revision ?? '-'}${each.current ? ' (current)' : ''}`,
      ...(isApp ? [each.id ?? '-'] : []),
      each.createdAt.replace(/\.\d+/, ''),
      each.outcome ?? '-',
      isApp ? [...new Set(Object.values(each.images))].join(' ') : pairs(each.images, ' '),
      each.cause ?? '-',
    ]);
    const since = changes?.since
      ? `Changes since revision ${changes.since}:`
      : 'No earlier revision is kept, so this is all of it:';
    return [
      ...(index > 0 ? [''] : []),
      titleFor(workload),
      ...table(['REVISION', ...(isApp ? ['ID'] : []), 'CREATED', 'OUTCOME', 'IMAGES', 'CAUSE'], rows),
      ...causeLines(rolledBack),
      ...(changes ? ['', since, ...changes.diff] : []),
    ];
  };
  return history.flatMap(linesOf);
}

export function dryRunLines({ plan, diff, warnings }: DryRun): string[] {
  const workloads = Object.keys(plan[0]?.pods ?? {});
  // A column for each of many workloads would fit no screen.
  const isSummed = workloads.length > MOST_COLUMNS;
  const sum = (splits: Split[]): Split => splits.reduce((a, b) => ({ old: a.old + b.old, new: a.new + b.new }));
  const rows = plan.map(({ description, pods }, index) => [
    `${index + 1}. ${description}`,
    ...(isSummed ? [sum(Object.values(pods))] : Object.values(pods)).map(
      (split) => `${split.old} old + ${split.new} new`,
    ),
  ]);
  const header = ['STEP', ...(isSummed ? [`${workloads.length} workloads`] : workloads)];
  return [...diff, ...table(header, rows), '', ...warnings.map((warning) => `! ${warning}`)];
}

function pairs(map: Record<string, string>, separator: string): string {
  return Object.entries(map)
    .map((pair) => pair.join('='))
    .join(separator);
}

function table(header: string[], rows: string[][]): string[] {
  if (rows.length === 0) return [];
  const widths = header.map((title, column) => Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)));
  return [
    '',
    ...[header, ...rows].map((row) =>
      `  ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ')}`.trimEnd(),
    ),
  ];
}
