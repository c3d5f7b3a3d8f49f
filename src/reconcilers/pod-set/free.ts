import { nameOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { edit, remove, returnFields, type Write } from '../../kube/writes.js';
import { describeEnding, type Hold, holdOn, releasing } from '../workload/annotations.js';
import { firstDue } from '../workload/restore.js';
import { ON_DELETE, partitionOf } from './kind.js';
import { podsToStop } from './pacing.js';
import { applyFields, type DesiredFields } from './patch.js';
import { describeRevision, isUp, type SetSnapshot, versionOf } from './snapshot.js';

/** Frees a workload whose release has lost its record: the next writes, none while it waits, nothing when done. */
export function freeingWrites(set: SetSnapshot, id: string): Write[] | undefined {
  const { workload, kind } = set;
  const hold = holdOn(workload);
  if (!hold) return set.isCaughtUp ? firstDue(returnFields(workload)) : [];
  const desired: DesiredFields = {
    strategy: hold.updateStrategy,
    replicas: sizeOf(set, hold),
    whenScaled: hold.retainsClaims ? 'Delete' : undefined,
  };
  const last = describeEnding({ id }, 'aborted', { before: workload });
  return undoingWrites(set, hold) ?? releasing(workload, last, (draft) => applyFields(kind, draft, desired));
}

/** Were the strategy simply given back, the controller would roll the aborted version out to every pod. */
function undoingWrites(set: SetSnapshot, hold: Hold): Write[] | undefined {
  const { workload, kind, slots } = set;
  const { from = '', to } = hold.undo ?? {};
  const earlier = set.revisions.find((each) => nameOf(each) === to);
  const isOurs = earlier && [from, versionOf(earlier)].includes(fingerprint(workload.spec.template));
  if (!isOurs || versionOf(earlier) === from) return undefined;
  const own = hold.updateStrategy ?? {};
  // The release may have kept to a rolling update because of a partition, or because OnDelete is denied.
  const strategy = kind.strategyOf(workload).type === 'OnDelete' && partitionOf(own) === 0 ? ON_DELETE : own;
  const { template, cause } = describeRevision(earlier);
  const version = earlier === set.current ? undefined : { template, cause: cause ?? undefined };
  const writes = edit(workload, (draft) =>
    applyFields(kind, draft, { version, strategy, replicas: sizeOf(set, hold) }),
  );
  if (writes.length > 0 || !set.isCaughtUp) return writes;
  const due = set.replaceable(own).filter((pod) => set.runs(pod, from));
  return due.length > 0 || !slots.every(isUp)
    ? podsToStop(set, due, strategy.type === 'OnDelete' ? 1 : 0).map(remove)
    : undefined;
}

function sizeOf({ workload }: SetSnapshot, hold: Hold): number | undefined {
  const replicas = workload.spec.replicas;
  return (replicas ?? 0) > partitionOf(hold.updateStrategy ?? {}) ? replicas : hold.replicas;
}
