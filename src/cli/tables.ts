import { formatDuration } from '../plan/duration.js';
import type { DryRun } from '../release/previews.js';
import type { ReleaseStatus, Status } from '../release/status.js';
import type { DeploymentStatus } from '../workloads/deployment/status.js';

export function statusLines({ message, release, workloads, next }: Status): string[] {
  return [
    message,
    ...(release ? releaseLines(release) : []),
    ...workloads.flatMap(workloadLines),
    ...(next.length > 0 ? ['', ...next.map((command) => `next: ${command}`)] : []),
  ];
}

function releaseLines({ steps, step, phase, holder, lastHeardFrom, failure }: ReleaseStatus): string[] {
  const silence = formatDuration(Math.max(0, Math.round((Date.now() - Date.parse(lastHeardFrom)) / 1000)) * 1000);
  const isAtRest = phase === 'paused' || phase === 'halted';
  return [
    ...steps.map((text, index) => `  ${index + 1 < step ? '✔' : index + 1 === step ? '▸' : ' '} ${text}`),
    ...(failure ? [`Failure: ${failure.message}`] : []),
    isAtRest
      ? `Its last run ended ${silence} ago. Nothing watches it now.`
      : `Its run${holder ? ` (${holder})` : ''} was last heard from ${silence} ago. If that run has died, resume or abort.`,
  ];
}

function workloadLines({ name, replicas, paused, lastRelease, revisions, services }: DeploymentStatus): string[] {
  const label = (replicaSet: string): string => {
    const revision = revisions.find((each) => each.replicaSet === replicaSet)?.revision;
    return revision ? `revision ${revision}` : 'the candidate';
  };
  const facts = [
    `${replicas} replicas`,
    ...(paused ? ['paused'] : []),
    ...(lastRelease ? [`last release ${lastRelease.id} ${lastRelease.outcome}`] : []),
  ];
  const revisionRows = revisions.map((each) => [
    each.revision ? `${each.revision} (${each.role})` : each.role,
    `${each.readyPods}/${each.replicas}`,
    `${each.share}%`,
    Object.entries(each.images)
      .map((pair) => pair.join('='))
      .join(' '),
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
      .map(([replicaSet, count]) => `${count} of ${label(replicaSet)}`)
      .join(', ') || 'no ready pod',
    Object.entries(service.selector)
      .map((pair) => pair.join('='))
      .join(','),
  ]);
  return [
    '',
    `deployment/${name}: ${facts.join(', ')}`,
    ...table(['REVISION', 'READY', 'SHARE', 'IMAGES'], revisionRows),
    ...table(['SERVICE', 'SELECTS', 'SELECTOR'], serviceRows),
    ...table(['POD', 'REVISION', 'STATE', 'RESTARTS', 'NODE'], podRows),
  ];
}

export function dryRunLines({ plan, diff, warnings }: DryRun): string[] {
  const workloads = Object.keys(plan[0]?.pods ?? {});
  const rows = plan.map(({ description, pods }, index) => [
    `${index + 1}. ${description}`,
    ...Object.values(pods).map((split) => `${split.old} old + ${split.new} new`),
  ]);
  return [...diff, ...table(['STEP', ...workloads], rows), '', ...warnings.map((warning) => `! ${warning}`)];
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
