import { z } from 'zod';
import type { Pod } from '../kube/kinds.js';
import { isReady, statusesOf } from '../kube/pods.js';

/** What a pod's status no longer shows a moment later. */
const podHistorySchema = z.object({
  /** A StatefulSet's pod has the name of the one before it, and none of its past. */
  uid: z.string().optional(),
  /** Each container's restarts when the pod was first seen ready. Absent if it never was. */
  restartsWhenReady: z.record(z.string(), z.number()).optional(),
  /** By container. The back-off that follows a failed pull hides its message. */
  pulls: z.record(z.string(), z.object({ message: z.string(), failures: z.number(), failing: z.boolean() })).optional(),
});
export type PodHistory = z.infer<typeof podHistorySchema>;

/** By pod name. */
export const podHistoriesSchema = z.record(z.string(), podHistorySchema);
export type PodHistories = z.infer<typeof podHistoriesSchema>;

export function updateHistories(histories: PodHistories, pods: readonly Pod[]): PodHistories {
  return Object.fromEntries(
    pods.map((pod) => {
      const { name, uid } = pod.metadata;
      const known = histories[name] ?? {};
      return [name, { ...updateHistory((known.uid ?? uid) === uid ? known : {}, pod), uid }];
    }),
  );
}

function updateHistory(history: PodHistory, pod: Pod): PodHistory {
  const statuses = statusesOf(pod);
  if (isReady(pod)) {
    const restarts = Object.fromEntries(statuses.map(({ name, restartCount }) => [name, restartCount]));
    return { restartsWhenReady: history.restartsWhenReady ?? restarts };
  }
  const pulls = { ...history.pulls };
  for (const { name, state } of statuses) {
    const known = Object.hasOwn(pulls, name) ? pulls[name] : undefined;
    if (state?.waiting?.reason === 'ErrImagePull') {
      const failures = (known?.failures ?? 0) + (known?.failing ? 0 : 1);
      pulls[name] = { message: state.waiting.message ?? '', failures, failing: true };
    } else if (known) pulls[name] = { ...known, failing: false };
  }
  return { ...history, pulls };
}
