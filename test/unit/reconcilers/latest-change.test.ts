import { expect, test } from 'vitest';
import { fingerprint } from '../../../src/kube/pod-template.js';
import { latestChange } from '../../../src/reconcilers/history.js';
import { describeEnding, lastReleaseOf } from '../../../src/reconcilers/workload/annotations.js';

const LAST_RELEASE = 'kube-rollout/last-release';
const templateOf = (image: string) => ({ metadata: { labels: {} }, spec: { containers: [{ name: 'app', image }] } });

/** Plays events such as `succeeded api,front v2`, a minute apart, on three workloads that begin at v1. */
function latestAfter(events: string[], { withChangedBy = true } = {}) {
  const all = ['api', 'front', 'worker'].map((name) => ({
    workload: { kind: 'Deployment', metadata: { name, annotations: {} }, spec: { template: templateOf('v1') } },
    history: [{ template: templateOf('v1'), createdAt: '2030-01-01T00:00:00Z' }],
  }));
  for (const [index, event] of events.entries()) {
    const [ending, names, image] = event.split(' ');
    const [minute, template] = [`2030-01-01T00:0${index + 1}:00`, templateOf(image)];
    for (const { workload, history } of all.filter((each) => names.includes(each.workload.metadata.name))) {
      if (ending !== 'kubectl') {
        const release = { id: 'same', startedAt: `${minute}.500Z` };
        const { changedBy, ...rest } = JSON.parse(describeEnding(release, ending, { before: workload, template }));
        workload.metadata.annotations[LAST_RELEASE] = JSON.stringify(withChangedBy ? { changedBy, ...rest } : rest);
      }
      if (!history.some((each) => fingerprint(each.template) === fingerprint(template)))
        history.push({ template, createdAt: `${minute}Z` });
      if (ending !== 'failed') workload.spec.template = template;
    }
  }
  const pasts = all.map(({ workload, history }) => ({
    workload,
    history: history.map((each) => ({
      ...each,
      isCurrent: fingerprint(each.template) === fingerprint(workload.spec.template),
      outcome: new Map(lastReleaseOf(workload)?.versions).get(fingerprint(each.template)) ?? null,
    })),
  }));
  return latestChange(pasts)
    ?.workloads.map(({ metadata }) => metadata.name)
    .sort()
    .join();
}

test.each([
  [[], undefined],
  [['succeeded api,front v2'], 'api,front'],
  [['succeeded api,front v2', 'succeeded api v3'], 'api'],
  [['succeeded api,front v2', 'failed api v3'], 'api,front'],
  [['succeeded api,front v2', 'succeeded api v3', 'succeeded api v2'], 'api'],
  [['succeeded api,front v2', 'kubectl front v3'], 'front'],
  [['kubectl worker v2', 'succeeded api v2'], 'api'],
  [['kubectl api v2', 'kubectl front v2'], 'api,front'],
])('after %j the latest change is to %s, also by annotations without changedBy', (events, names) => {
  expect(latestAfter(events)).toBe(names);
  expect(latestAfter(events, { withChangedBy: false })).toBe(names);
});

test('a release that leaves a template as it is does not count as its change', () => {
  expect(latestAfter(['succeeded api,front v2', 'succeeded front v2'])).toBe('api,front');
});
