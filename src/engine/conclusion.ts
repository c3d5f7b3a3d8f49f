import { addressOf, titleOf } from '../kube/objects.js';
import { pods } from '../model/reconcile-context.js';
import type { Failure, RecordEntry, Spared, Summary } from '../model/reconciler.js';
import { createdPrerequisite, type ObjectChange, objectsOf, type Result, result } from '../model/result.js';
import { isIdleAt } from '../model/steps.js';
import type { ReleaseRecord } from '../store/record.js';
import type { Reported } from './reconciler-set.js';
import { INTERRUPTED, type Stop } from './runner.js';
import type { Session } from './session.js';
import { command } from './suggestions.js';

const MOST_NAMED = 6;
const IDLE = 'Nothing here can run beside an old version, so the release is paused before it changes what exists.';

/** Puts into words how a run ended. */
export function conclude(
  session: Session,
  stop: Stop,
  record: ReleaseRecord,
  reports: Reported[],
  failure: Failure | undefined,
): Result {
  const { state } = record;
  const prerequisites = state.foundations ?? [];
  const planned = [...prerequisites.map(createdPrerequisite), ...objectsOf(state.members)];
  const spared = reports.flatMap((report) => report.spared ?? []);
  // Until the release has succeeded nothing is pruned, and only a pause says what will be.
  const isPruned = (object: ObjectChange): boolean =>
    ['end', 'pause', 'handover'].includes(stop.at) &&
    !reports.some(({ entry, spared }) => spared?.length && isSame(entry, object));
  const objects = planned.filter((object) => object.action !== 'delete' || isPruned(object));
  const app = reports.find((report) => report.app)?.app;
  const workloads = reports.flatMap((report) => report.workloads ?? []);
  const common = {
    id: state.id,
    workloads,
    objects,
    app: app && { ...app, revision: stop.at === 'restored' ? null : app.revision },
    failure: failure === INTERRUPTED ? undefined : failure,
  };
  const title = titlesAmong([...workloads, ...objects]);
  const listOf = (what: string, some: ObjectChange[]): string[] => describeList(what, some.map(title));
  const headline = (text: string): string[] => (workloads.length > 1 ? [text] : []);
  const each = (describe: (summary: Summary, report: Reported) => string): string[] =>
    reports.flatMap((report) => report.workloads?.map((one) => `${title(one)} ${describe(one, report)}`) ?? []);
  const abort = command('abort', record, session);
  const cause = failure ? `${describeFailure(failure)}\n` : '';
  const failed = (message: string, more: Partial<Result>): Result =>
    result('failed', failure?.reason ?? 'RollbackFailed', message, { ...common, ...more });
  switch (stop.at) {
    case 'end': {
      const having = (action: string): ObjectChange[] => objects.filter((object) => object.action === action);
      const released = each((one) => `is at revision ${one.revision}; ${describePods(one)}`);
      const lines = [
        ...(app
          ? [`app ${app.name} is at revision ${app.revision}`]
          : headline(`${workloads.length} workloads are released`)),
        ...released,
        ...listOf('created', having('create')),
        ...listOf('updated', having('update')),
        // What is deleted is named in full.
        ...having('delete').map((object) => `pruned ${title(object)}`),
        ...spared.map(describeSpared),
        ...describeCopies(state.members),
      ];
      return result('succeeded', 'Released', lines.join('\n'), {
        ...common,
        left: spared.map((one) => one.title),
        notes: reports.find((report) => report.notes)?.notes,
      });
    }
    case 'unpruned': {
      const { obstacle } = stop;
      const next = obstacle.reason === 'ChangedByOthers' ? [] : [command('resume', record, session)];
      const message = `The new version is live, but the release cannot end: ${describeFailure(obstacle)}`;
      return result('failed', obstacle.reason, message, { ...common, failure: obstacle, next });
    }
    case 'pause': {
      const message = isIdleAt(state.plan, state.place) ? IDLE : each(describePause).join('\n');
      return result('paused', 'AwaitingPromotion', message, {
        ...common,
        next: [command('promote', record, session), abort],
      });
    }
    case 'handover': {
      const isPaused = state.phase === 'paused';
      const describe = (one: Summary): string =>
        isPaused ? describePause(one) : `has ${one.actualWeight}% on the new version`;
      const message = isIdleAt(state.plan, state.place) ? IDLE : each(describe).join('\n');
      const next = [...(isPaused ? [command('promote', record, session)] : []), abort];
      return result(isPaused ? 'paused' : 'detached', 'Detached', message, { ...common, next });
    }
    case 'halt':
      return failed(`${cause}Not rolled back, as asked. To undo the release, run \`${abort}\`.`, { next: [abort] });
    case 'stuck': {
      const message = `${cause}The rollback cannot end: ${describeFailure(stop.obstacle)}\n${stop.obstacle.hint ?? ''} To try again, run \`${abort}\`.`;
      return failed(message, { next: [abort] });
    }
    case 'restored': {
      const left = [...prerequisites.map(titleOf), ...reports.flatMap((report) => report.left ?? [])];
      const broken = reports.find((one) => one.stillBroken);
      if (broken?.stillBroken) {
        const status = command('status', record, session);
        const problem = describeFailure({ ...broken.stillBroken, workload: broken.title });
        const message = `${cause}The release is undone, but the earlier state is not back: ${problem}\nSee \`${status}\`.`;
        return failed(message, { left, next: [status] });
      }
      const isAbort = state.phase === 'aborting';
      const disturbed = reports.filter(({ wasDisturbed }) => wasDisturbed).map((report) => report.title);
      const gone = reports.filter(({ isGone }) => isGone).map((report) => report.title);
      const undone = objects.filter((object) => ![...left, ...disturbed, ...gone].includes(titleFor(object)));
      const back =
        [
          ...headline(`${workloads.length} workloads are rolled back`),
          ...each(describeReturn),
          ...listOf('as before:', undone),
          ...describeLeft(left),
        ].join('\n') || 'no object had been changed';
      const { abortedFor } = state;
      const reason = abortedFor?.reason ?? (isAbort && failure !== INTERRUPTED ? 'Aborted' : (failure?.reason ?? ''));
      const why = abortedFor ? `${abortedFor.message}\n` : '';
      return result(isAbort ? 'aborted' : 'failed', reason, (isAbort ? why : cause) + back, {
        ...common,
        left,
        restored: true,
      });
    }
  }
}

export function describeFailure({ workload, message, detail }: Failure): string {
  return [workload, message, detail?.trim()].filter(Boolean).join(': ');
}

export function describeSpared({ title, why }: Spared): string {
  return `left ${title} in place, since ${why}`;
}

function isSame(entry: RecordEntry, { kind, name, namespace }: ObjectChange): boolean {
  return entry.kind === kind && entry.name === name && (entry.namespace ?? null) === namespace;
}

export function describeLeft(left: string[]): string[] {
  return left.length > 0 ? [`left in place, since deleting could lose data: ${left.join(', ')}`] : [];
}

export function titleFor({ kind, name }: { kind: string; name: string }): string {
  return titleOf(addressOf(kind, '', name));
}

interface Named {
  kind: string;
  name: string;
  namespace?: string | null;
}

/** Titles that tell these objects apart: with the namespace, if they are in several. */
export function titlesAmong(all: Named[]): (one: Named) => string {
  const isSpread = new Set(all.flatMap(({ namespace }) => namespace ?? [])).size > 1;
  return (one) => (isSpread && one.namespace ? `${titleFor(one)} in ${one.namespace}` : titleFor(one));
}

function describeList(what: string, titles: string[]): string[] {
  const more = titles.length > MOST_NAMED ? ` and ${titles.length - MOST_NAMED} more` : '';
  return titles.length > 0 ? [`${what} ${titles.slice(0, MOST_NAMED).join(', ')}${more}`] : [];
}

function describeCopies(entries: RecordEntry[]): string[] {
  return entries.flatMap(({ kind, name, copyOf }) =>
    copyOf
      ? `The pods read ${titleFor({ kind, name: copyOf })} from its copy ${name}, so after a change to the original, run \`rollout restart\`.`
      : [],
  );
}

function describePause({ actualWeight, previewService }: Summary): string {
  return `is paused with ${actualWeight}% on the new version${previewService ? `, which is behind service/${previewService}` : ''}`;
}

/** Kubernetes gives a revision a new number when a workload goes back to it. */
function describeReturn(summary: Summary, { entry, wasDisturbed }: Reported): string {
  const { revision, previousRevision } = summary;
  if (entry.role === 'install') return 'is gone, as it was before';
  if (wasDisturbed) return `is rid of this release, and at revision ${revision}; ${describePods(summary)}`;
  const renumbered = revision === previousRevision ? '' : ` (now numbered ${revision})`;
  return `rolled back to revision ${previousRevision}${renumbered}; ${describePods(summary)}`;
}

export function describePods({ replicas, readyPods, stoppingPods, heldPods }: Summary): string {
  if (replicas === 0) return 'it has no replicas, so nothing was verified';
  const stopping =
    stoppingPods.length > 0
      ? `, and ${pods(stoppingPods.length)} ${stoppingPods.length === 1 ? 'is' : 'are'} still stopping`
      : '';
  const held = heldPods ? `; its partition holds ${pods(heldPods)} on an earlier version` : '';
  return `${readyPods} of ${replicas} pods are ready${stopping}${held}`;
}
