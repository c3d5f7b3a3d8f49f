import { hasEnded, timestamp } from '../objects.js';
import { createPod } from './pods.js';

/** A Job runs one pod at a time, and has no back-off. */
export const jobs = {
  watches: ['Job', 'Pod'],
  sync(context) {
    for (const job of context.store.list('Job')) if (!job.status.conditions) sync(context, job);
  },
};

function sync(context, job) {
  const { metadata, spec } = job;
  const pods = context.store.ownedBy(job, 'Pod');
  const end = (condition, more) =>
    context.store.set(job, { status: { conditions: [{ status: 'True', ...condition }], ...more } });
  if (!pods.every(hasEnded)) return;
  if (pods.some(({ status }) => status.phase === 'Succeeded'))
    return end({ type: 'Complete' }, { succeeded: 1, completionTime: timestamp() });
  if (pods.length > spec.backoffLimit) {
    const message = 'Job has reached the specified backoff limit';
    return end({ type: 'Failed', reason: 'BackoffLimitExceeded', message }, { failed: pods.length });
  }
  const labels = { 'job-name': metadata.name, 'batch.kubernetes.io/job-name': metadata.name };
  createPod(context, job, spec.template, { labels });
}
