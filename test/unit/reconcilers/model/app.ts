import { isDeepStrictEqual } from 'node:util';
import jsonPatch from 'fast-json-patch';
import { ClusterReader } from '../../../../src/apply/cluster-reader.js';
import { ApiError } from '../../../../src/kube/errors.js';
import { prepare } from '../../../../src/reconcilers/deployment/prepare.js';
import { installGateway } from './gateway.js';

const SELECTORS = { web: { app: 'web' }, admin: { app: 'web', tier: 'front' }, shared: { tier: 'front' } };
const managedFields = [{ manager: 'helm', operation: 'Apply' }];

export const OLD_IMAGE = 'shop/web:old';
export const STUCK_IMAGE = 'shop/web:stuck';

/** Runs the Deployment `web` and its Services. The one called `shared` also selects a stranger's pod. */
export function installApp(
  cluster,
  { replicas, own, historyLimit, minReadySeconds, services, autoscaled, past, tag, options, publishesUnready },
) {
  const { api } = cluster;
  const podSpec = (image) => ({ containers: [{ name: 'app', image }] });
  const first = past === 'ran this version' && tag === 'good' ? `shop/web:${tag}` : OLD_IMAGE;
  const deployment = api.create({
    kind: 'Deployment',
    metadata: { name: 'web', managedFields },
    spec: {
      replicas,
      minReadySeconds,
      revisionHistoryLimit: historyLimit,
      strategy: own ? { type: 'RollingUpdate', rollingUpdate: own } : { type: 'Recreate' },
      selector: { matchLabels: { app: 'web' } },
      template: { metadata: { labels: { app: 'web', tier: 'front' } }, spec: podSpec(first) },
    },
  });
  for (const name of services)
    api.create({
      kind: 'Service',
      metadata: { name, managedFields },
      spec: { selector: SELECTORS[name], publishNotReadyAddresses: publishesUnready },
    });
  if (services.includes('shared'))
    api.create({ kind: 'Pod', metadata: { name: 'stranger', labels: SELECTORS.shared }, spec: podSpec('other:1') });
  if (autoscaled)
    api.create({
      kind: 'HorizontalPodAutoscaler',
      metadata: { name: 'web' },
      spec: { scaleTargetRef: { kind: 'Deployment', name: 'web' } },
    });
  if (options.route) installGateway(cluster, managedFields);
  cluster.settle();
  const second = past === 'is stuck' ? STUCK_IMAGE : OLD_IMAGE;
  if (second === first) return;
  api.update(deployment, ({ spec }) => Object.assign(spec.template, { spec: podSpec(second) }));
  cluster.settle();
}

export function isDenied(denies, before, after) {
  if (!before || !after) return false;
  if (denies === 'selectors') return before.kind === 'Service' && !isDeepStrictEqual(before.spec, after.spec);
  if (denies === 'labels')
    return before.kind === 'Pod' && !isDeepStrictEqual(before.metadata.labels, after.metadata.labels);
  return denies === 'replicas' && before.kind === 'Deployment' && after.spec.replicas < before.spec.replicas;
}

/** Has the real preflight read the model, so that it refuses what it would refuse on a cluster. */
export async function subjectFor(api, plan, { strategy, tag, services, denies }) {
  const client = {
    list: async (kind, _, { labelSelector } = {}) => {
      const wanted = labelSelector?.split(',').map((pair) => pair.split('=')) ?? [];
      return api.list(kind).filter(({ metadata }) => wanted.every(([key, value]) => metadata.labels?.[key] === value));
    },
    at: () => client,
    create: async (draft) => draft,
    delete: async () => undefined,
    patch: async (object, operations) => {
      const patched = jsonPatch.applyPatch(structuredClone(object), operations).newDocument;
      if (isDenied(denies, object, patched)) throw new ApiError(422, 'a policy denies it');
      return patched;
    },
  };
  const before = api.get('Deployment', 'web');
  const template = structuredClone(before.spec.template);
  template.spec.containers[0].image = `shop/web:${tag}`;
  const intent = { key: 'k1', plan, template, cause: strategy, services: services.filter((name) => name !== 'shared') };
  return (await prepare(new ClusterReader(client), before, intent)).spec;
}
