import { titleFor } from '../../engine/conclusion.js';
import { groupBy } from '../../group-by.js';
import type { RevisionStatus, WorkloadStatus } from '../../reconcilers/workload/status.js';
import { type Line, type Span, type Style, shorten, span } from './text.js';

type Pod = RevisionStatus['pods'][number];
type Health = 'failing' | 'starting' | 'ready' | 'stopping';

const DOTS: Record<Health, [string, Style]> = {
  failing: ['✖', 'red'],
  starting: ['◌', 'yellow'],
  ready: ['●', 'green'],
  stopping: ['○', 'dim'],
};
const HEALTHS = Object.keys(DOTS) as Health[];
const MOST_DOTS = 20;

/** Three lines for each while they fit, then one, and then only those that most need a look. */
export function workloadLines(workloads: WorkloadStatus[], rows: number): Line[] {
  if (workloads.length * 3 <= rows) return workloads.flatMap(inFull);
  const nameWidth = Math.min(24, Math.max(...workloads.map(({ name }) => name.length)));
  if (workloads.length <= rows) return workloads.map((each) => inBrief(each, nameWidth));
  if (rows < 1) return [];
  const worstFirst = workloads.toSorted((a, b) => HEALTHS.indexOf(worstOf(a)) - HEALTHS.indexOf(worstOf(b)));
  const hidden = worstFirst.slice(rows - 1);
  const fresh = hidden.flatMap((each) => podsOf(each, true));
  return [
    ...worstFirst.slice(0, rows - 1).map((each) => inBrief(each, nameWidth)),
    [span(` and ${hidden.length} more, with ${readyOf(fresh)} new pods ready`, 'dim')],
  ];
}

function inFull(workload: WorkloadStatus): Line[] {
  const side = (isNew: boolean): Line => {
    const pods = podsOf(workload, isNew).toSorted(
      (a, b) => HEALTHS.indexOf(healthOf(a)) - HEALTHS.indexOf(healthOf(b)),
    );
    const revisions = workload.revisions.filter((each) => each.isNew === isNew && each.pods.length > 0);
    const images = new Set(revisions.flatMap(({ images }) => Object.values(images).map(withoutRegistry)));
    return [
      span(isNew ? '   new  ' : '   old  '),
      ...(pods.length <= MOST_DOTS ? pods.map((pod) => span(...DOTS[healthOf(pod)])) : []),
      span(`${pods.length > 0 && pods.length <= MOST_DOTS ? '  ' : ''}${describeStates(pods) || 'none'}`),
      span(images.size > 0 ? `  ${[...images].join(' ')}` : '', 'dim'),
    ];
  };
  return [
    [span(` ${shorten(titleFor(workload), 36)}  `, 'bold'), ...bar(workload, 30), span(' new')],
    side(false),
    side(true),
  ];
}

function inBrief(workload: WorkloadStatus, nameWidth: number): Line {
  const [old, fresh] = [podsOf(workload, false), podsOf(workload, true)];
  const worst = worstOf(workload);
  return [
    span(` ${shorten(workload.name, nameWidth).padEnd(nameWidth)} `),
    ...bar(workload, 10),
    span(`  old ${readyOf(old)}  new ${readyOf(fresh)}  `),
    span(worst === 'ready' ? '' : (fresh.find((pod) => healthOf(pod) === worst)?.state ?? ''), DOTS[worst][1]),
  ];
}

/** Any share above none and below all shows as such. */
function bar({ actualWeight }: WorkloadStatus, width: number): Span[] {
  const share = actualWeight ?? 0;
  const filled = share % 100 === 0 ? (share / 100) * width : Math.min(width - 1, Math.ceil((share / 100) * width));
  return [span('█'.repeat(filled), 'cyan'), span('░'.repeat(width - filled), 'dim'), span(`${share}%`.padStart(6))];
}

function podsOf({ revisions }: WorkloadStatus, isNew: boolean): Pod[] {
  return revisions.filter((each) => each.isNew === isNew).flatMap(({ pods }) => pods);
}

function healthOf({ state, restarts }: Pod): Health {
  if (state === 'Ready') return 'ready';
  if (state === 'Stopping' || state === 'Succeeded') return 'stopping';
  return /^(Pending|ContainerCreating|PodInitializing|NotReady)$/.test(state) && restarts === 0
    ? 'starting'
    : 'failing';
}

function worstOf(workload: WorkloadStatus): Health {
  const healths = podsOf(workload, true).map(healthOf);
  return HEALTHS.find((health) => healths.includes(health)) ?? 'ready';
}

function readyOf(pods: Pod[]): string {
  return `${pods.filter(({ state }) => state === 'Ready').length}/${pods.length}`;
}

function describeStates(pods: Pod[]): string {
  const restarts = pods.reduce((sum, pod) => sum + pod.restarts, 0);
  const states = groupBy(pods, ({ state }) => state).map((group) => `${group.length} ${group[0].state}`);
  return [...states, ...(restarts > 0 ? [`${restarts} restart${restarts === 1 ? '' : 's'}`] : [])].join(', ');
}

function withoutRegistry(image: string): string {
  return image.replace(/^.*\//, '').replace(/(@sha256:.{7}).*/, '$1');
}
