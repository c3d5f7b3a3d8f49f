import type { RecordEntry } from '../../model/reconciler.js';
import { shareOf } from '../../model/weights.js';
import type { WorkloadStatus } from '../workload/status.js';
import type { PairSaved } from './state.js';

/** Each Deployment's status counts only its own pods, and the two of a pair share their traffic. */
export function joinPair(statuses: WorkloadStatus[], entry: RecordEntry): WorkloadStatus[] {
  const [first, second] = [entry.name, entry.second].map((name) =>
    statuses.find((each) => each.kind === entry.kind && each.namespace === entry.namespace && each.name === name),
  );
  const [main = first?.services[0]?.name] = Object.keys((entry.memory as PairSaved).selectors);
  const selected = (status?: WorkloadStatus): Record<string, number> =>
    status?.services.find(({ name }) => name === main)?.selects ?? {};
  const [inFirst = 0, inSecond = 0] = [first, second].map((each) =>
    Object.values(selected(each)).reduce((sum, count) => sum + count, 0),
  );
  const shareOfPods = (count: number): number => shareOf({ old: inFirst + inSecond - count, new: count });
  // While a canary is promoted, the first runs new pods too.
  const promoted = Math.round((inFirst * (first?.actualWeight ?? 0)) / 100);
  return statuses.map((status) => {
    if (status !== first && status !== second) return status;
    return {
      ...status,
      previousRevision: status === first ? status.previousRevision : null,
      actualWeight: shareOfPods(inSecond + promoted),
      previewService: second?.previewService ?? null,
      revisions: status.revisions.map((each) => ({ ...each, share: shareOfPods(selected(status)[each.name] ?? 0) })),
    };
  });
}
