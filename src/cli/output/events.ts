import type { ReleaseEvent } from '../../model/events.js';
import type { Failure } from '../../model/reconciler.js';

export function eventLines(event: ReleaseEvent): string[] {
  const { context, type } = event;
  return linesOf(event).map((line) => (context === undefined || type === 'connected' ? line : `${context}: ${line}`));
}

function linesOf(event: ReleaseEvent): string[] {
  switch (event.type) {
    case 'connected': {
      const { context, namespace, namespaces } = event;
      return [`context ${context}, ${namespaces ? `namespaces ${namespaces.join(', ')}` : `namespace ${namespace}`}`];
    }
    case 'planned':
      return [];
    case 'started':
      return startLines(event);
    case 'step':
      return [`[${event.number}/${event.of}] ${event.description}`];
    case 'waiting':
      return [`  ${event.workload}: ${event.why}`];
    case 'passed':
      return [`  ${event.workload}: ${event.gate}: ✔ ${event.text}`];
    case 'notice':
      return [`${event.level === 'warning' ? '!' : ' '} ${event.workload ? `${event.workload}: ` : ''}${event.text}`];
    case 'paused':
      return [`⏸ ${event.message}`];
    case 'failure':
      return failureLines(event.failure);
    case 'rollback':
      return ['rolling back'];
  }
}

export function startLines(event: Extract<ReleaseEvent, { type: 'started' }>): string[] {
  const { resumed, aborting, strategy, id, images } = event;
  const release = `${aborting ? 'aborting ' : resumed ? 'continuing ' : ''}${strategy} release ${id}`;
  const workloads = Object.entries(images).map(([workload, byContainer]) => {
    const changes = Object.entries(byContainer).map((pair) => pair.join('='));
    return changes.length > 0 ? `${workload} to ${changes.join(', ')}` : workload;
  });
  return workloads.length === 1 ? [`${release}: ${workloads[0]}`] : [release, ...workloads.map((line) => `  ${line}`)];
}

export function failureLines({ workload, message, detail, pod, node, logs = [] }: Failure): string[] {
  const place = pod && `pod ${pod}${node ? ` on ${node}` : ''}`;
  const cause = detail && place ? `${detail.trim()} (${place})` : (detail ?? place);
  return [
    `✖ ${workload ? `${workload}: ` : ''}${message}`,
    ...(cause ? [`    ${cause}`] : []),
    ...logs.map((line) => `    │ ${line}`),
  ];
}
