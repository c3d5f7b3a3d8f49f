import { isDeepStrictEqual } from 'node:util';
import { asList, webDeployment, webService } from '../../support/manifests.js';
import { NAMESPACE } from '../cluster.js';
import { limitsIn, nameOf, podsIn, tagOf } from '../objects.js';
import * as promises from './promises.js';

// Each app makes of a scenario what a trial needs: the objects, the words of the release, the promises that it must
// keep, and the workloads as they must be afterwards.

const image = (tag) => `lab/web:${tag}`;
const times = (count, tag) => Array(count).fill(tag);
const kubectl = (cluster, line, items) =>
  cluster.kubectl(['-n', NAMESPACE, ...line.split(' ')], items && asList(items));

async function apply(cluster, items) {
  cluster.kubelets.images.set(image('stuck'), { MODE: 'unready' }).set(image('dies'), { DIE_AFTER: 3 });
  await kubectl(cluster, 'apply -f -', items);
  await cluster.settle();
}

const SELECTORS = { web: { app: 'web' }, admin: { app: 'web', tier: 'front' }, shared: { tier: 'front' } };
const STRANGER = {
  kind: 'Pod',
  metadata: { name: 'stranger', labels: SELECTORS.shared },
  spec: { containers: [{ name: 'app', image: image('v3') }] },
};
const AUTOSCALER = {
  kind: 'HorizontalPodAutoscaler',
  metadata: { name: 'web' },
  spec: { maxReplicas: 20, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } },
};
const ROUTE = {
  kind: 'HTTPRoute',
  metadata: { name: 'web' },
  spec: { parentRefs: [{ name: 'lab' }], rules: [{ backendRefs: [{ name: 'web', port: 80 }] }] },
};

const DENIALS = {
  selectors: (before, after) => before.kind === 'Service' && !isDeepStrictEqual(before.spec, after.spec),
  labels: (before, after) => before.kind === 'Pod' && !isDeepStrictEqual(before.metadata.labels, after.metadata.labels),
  replicas: (before, after) => before.kind === 'Deployment' && after.spec.replicas < before.spec.replicas,
};

/** The Deployment `web` and its Services. The one called `shared` also selects a stranger's pod. */
function deployment(scenario) {
  const { options, tag, own, services, past, autoscaled, publishesUnready } = scenario;
  let { replicas } = scenario;
  const at = (version) => {
    const spec = {
      minReadySeconds: scenario.minReadySeconds,
      revisionHistoryLimit: scenario.historyLimit,
      strategy: own ? { type: 'RollingUpdate', rollingUpdate: own } : { type: 'Recreate' },
      selector: { matchLabels: SELECTORS.web },
    };
    return webDeployment({ replicas, image: image(version), labels: SELECTORS.admin, spec });
  };
  return {
    target: 'web',
    change: ['web', '--image', image(tag)],
    isDenied: DENIALS[scenario.denies],
    refusals: refusalsOfDeployment(scenario),
    promises: promisesOfDeployment(scenario),
    async install(cluster) {
      const first = past === 'ran this version' && tag === 'v2' ? tag : 'v1';
      await apply(cluster, [
        at(first),
        ...services.map((name) => webService(name, SELECTORS[name], { publishNotReadyAddresses: publishesUnready })),
        ...[services.includes('shared') && STRANGER, autoscaled && AUTOSCALER, options.route && ROUTE].filter(Boolean),
      ]);
      if (first !== 'v1' || past === 'is stuck') await apply(cluster, [at(past === 'is stuck' ? 'stuck' : 'v1')]);
    },
    scaleUp({ store }) {
      if (!autoscaled || replicas !== scenario.replicas) return;
      replicas += 2;
      store.update(store.get('Deployment', NAMESPACE, 'web'), ({ spec }) => Object.assign(spec, { replicas }));
    },
    workloadsAfter(hasSucceeded) {
      // A rollout that was stuck may be so again.
      if (past === 'is stuck' && !hasSucceeded) return [];
      const wanted = hasSucceeded ? tag : 'v1';
      return [{ kind: 'Deployment', name: 'web', tag: wanted, pods: times(replicas, wanted) }];
    },
  };
}

export const allowsAMove = ({ maxSurge, maxUnavailable }) => maxSurge !== 0 || maxUnavailable !== 0;

/** The reasons for which the manual lets such a release be refused. */
function refusalsOfDeployment({ strategy, options, services, denies, past, own, replicas }) {
  const switches = strategy === 'blue-green' || options.route;
  const isDrained = strategy === 'rolling' && options.drain;
  return [
    denies && options.drain && 'Rejected',
    switches && services.length === 0 && 'NoService',
    switches && services.includes('shared') && 'SharedService',
    switches && past === 'is stuck' && 'RolloutUnderWay',
    options.route && !services.includes('web') && 'RouteMismatch',
    !allowsAMove({ ...own, ...options }) && 'InvalidOption',
    isDrained && replicas === 1 && limitsIn({ ...own, ...options }, replicas).surge === 0 && 'InvalidOption',
  ];
}

function promisesOfDeployment(scenario) {
  const { strategy, options, tag, own, replicas, services, past, autoscaled, publishesUnready } = scenario;
  const limits = limitsIn({ ...own, ...options }, replicas);
  const specIn = ({ record }) => record.specOf('web') ?? {};
  const hasCandidate = (trial) => specIn(trial).candidate !== undefined;
  // An earlier rollout that gets its Deployment back goes on as it would have, without a drain.
  const isStuckRolloutsDoing = ({ store }, object) => {
    const { paused, template } = store.get('Deployment', NAMESPACE, 'web').spec;
    return object.kind === 'Pod' && !paused && tagOf(template) === 'stuck' && tagOf(object) === 'v1';
  };
  const mustDrain = (trial, object) => hasCandidate(trial) && !isStuckRolloutsDoing(trial, object);
  // Canary and blue/green lack no pod on the way forward, and may switch back within the Deployment's limits.
  const least = ({ record }) => replicas - (strategy === 'rolling' || record.hasTurnedBack ? limits.unavailable : 0);
  const mostPods = replicas + (strategy === 'canary' ? Math.max(1, limits.surge) : limits.surge);
  const neededFor = (name, share) =>
    name === 'web' || past === 'is stuck' || tag !== 'v2' ? 0 : Math.max(1, share * replicas - 1e-9);
  const isApart = (trial) => specIn(trial).resizesApart;
  return [
    promises.testedPods,
    promises.selectors(services, hasCandidate),
    promises.drains(services, mustDrain),
    past !== 'is stuck' && promises.oldPods,
    strategy === 'recreate' && past !== 'is stuck' && promises.oneVersionRuns,
    strategy !== 'recreate' && tag !== 'dies' && promises.capacity(services, least),
    publishesUnready && !autoscaled && tag === 'v2' && promises.noUnreadyPods(services, isApart),
    strategy === 'blue-green' &&
      promises.oneVersionServes(
        services.filter((name) => name !== 'shared'),
        hasCandidate,
      ),
    options.route && promises.gateway(neededFor, (trial, object) => tag === 'v2' && mustDrain(trial, object)),
    !options.route && strategy !== 'blue-green' && promises.surge(mostPods, (trial) => specIn(trial).addOnly === false),
  ].filter(Boolean);
}

const statefulSetOf = ({ spec, ...options }) => ({
  ...webDeployment({ ...options, spec: { serviceName: options.name ?? 'web', ...spec } }),
  kind: 'StatefulSet',
});

/** The StatefulSet `web`, with a volume claim for each pod. */
function statefulSet({ strategy, options, tag, replicas, own, order, whenScaled, minReadySeconds }) {
  const held = Math.min(own.rollingUpdate?.partition ?? 0, replicas - 1);
  const spec = {
    minReadySeconds,
    podManagementPolicy: order,
    updateStrategy: own.rollingUpdate ? { ...own, rollingUpdate: { partition: held } } : own,
    volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: { accessModes: ['ReadWriteOnce'] } }],
    persistentVolumeClaimRetentionPolicy: { whenScaled },
  };
  const unavailable = Math.max(1, Math.ceil(podsIn(options.maxUnavailable ?? 1, replicas)));
  return {
    target: 'sts/web',
    change: ['sts/web', '--image', image(tag)],
    install: (cluster) => apply(cluster, [statefulSetOf({ replicas, spec }), webService()]),
    promises: [
      promises.testedPods,
      promises.oldPods,
      promises.neverDeleted('PersistentVolumeClaim'),
      promises.keeps('partition', (_, pod) => Number(nameOf(pod).split('-').at(-1)) < held),
      strategy === 'recreate' && held === 0 && promises.oneVersionRuns,
      strategy !== 'recreate' && tag !== 'dies' && promises.capacity(['web'], () => replicas - unavailable),
    ].filter(Boolean),
    workloadsAfter(hasSucceeded) {
      const wanted = hasSucceeded ? tag : 'v1';
      return [
        {
          kind: 'StatefulSet',
          name: 'web',
          tag: wanted,
          pods: [...times(held, 'v1'), ...times(replicas - held, wanted)],
        },
      ];
    },
  };
}

/** The DaemonSet `web`, on as many nodes as the scenario has replicas. */
function daemonSet({ strategy, options, tag, replicas: nodes, own, minReadySeconds }) {
  const { spec, ...rest } = webDeployment({ spec: { minReadySeconds, updateStrategy: own } });
  const limits = 'maxSurge' in options || 'maxUnavailable' in options ? options : own.rollingUpdate;
  // A canary cannot surge, and its rollback does not either.
  const least = strategy === 'rolling' && limits?.maxSurge ? 0 : 1;
  const unavailable = Math.max(least, Math.ceil(podsIn(limits?.maxUnavailable ?? 0, nodes)));
  return {
    nodes,
    target: 'ds/web',
    change: ['ds/web', '--image', image(tag)],
    install: (cluster) =>
      apply(cluster, [{ ...rest, kind: 'DaemonSet', spec: { ...spec, replicas: undefined } }, webService()]),
    promises: [
      promises.testedPods,
      promises.oldPods,
      strategy !== 'recreate' && tag !== 'dies' && promises.capacity(['web'], () => nodes - unavailable),
    ].filter(Boolean),
    workloadsAfter(hasSucceeded) {
      const wanted = hasSucceeded ? tag : 'v1';
      return [{ kind: 'DaemonSet', name: 'web', tag: wanted, pods: times(nodes, wanted) }];
    },
  };
}

/** The user's own Deployments `web-blue`, which serves, and `web-green`, which is idle or comes from a manifest. */
function pair({ strategy, tag, replicas, own, isSecondNew, selectsBoth, minReadySeconds }) {
  const side = (version, count, at) =>
    webDeployment({
      ...{ name: `web-${version}`, replicas: count, image: image(at), labels: { app: 'web', version } },
      spec: { minReadySeconds, strategy: own ? { type: 'RollingUpdate', rollingUpdate: own } : { type: 'Recreate' } },
    });
  const isSwitch = strategy === 'blue-green';
  const selector = selectsBoth && !isSwitch ? { app: 'web' } : { app: 'web', version: 'blue' };
  const { unavailable } = limitsIn(own ?? {}, replicas);
  const workload = (version, wanted, count) => ({
    kind: 'Deployment',
    name: `web-${version}`,
    tag: wanted,
    pods: times(count, wanted),
  });
  return {
    target: 'web-blue',
    change: ['web-blue', ...(isSecondNew ? ['-f', '-'] : ['--with', 'web-green', '--image', image(tag)])],
    input: asList([side('green', replicas, tag)]),
    install: (cluster) =>
      apply(cluster, [
        side('blue', replicas, 'v1'),
        webService('web', selector),
        ...(isSecondNew ? [] : [side('green', 0, 'v1')]),
      ]),
    promises: [
      promises.selectors(['web']),
      // When the new version fails during its promotion, the first's controller takes it out, without a drain.
      promises.drains(['web'], ({ record }) => !(record.state.phase === 'failing' && record.hasBegunCommit)),
      promises.oldPods,
      isSwitch && promises.testedPods,
      isSwitch && promises.oneVersionServes(['web']),
      tag !== 'dies' && promises.capacity(['web'], ({ record }) => replicas - (record.hasTurnedBack ? unavailable : 0)),
    ].filter(Boolean),
    allowForSuccess(expected, found) {
      if (!isSwitch) return;
      expected['service/web'].spec.selector.version = 'green';
      if (isSecondNew) delete found['deployment/web-green'];
    },
    workloadsAfter(hasSucceeded) {
      if (hasSucceeded && isSwitch) return [workload('blue', 'v1', 0), workload('green', tag, replicas)];
      return [
        workload('blue', hasSucceeded ? tag : 'v1', replicas),
        ...(isSecondNew ? [] : [workload('green', 'v1', 0)]),
      ];
    },
  };
}

/** Manifests that change a Deployment, a StatefulSet and their configuration, and may add a workload with its Service. */
function application({ strategy, options, tag, replicas, addsWorkload }) {
  const container = { envFrom: [{ configMapRef: { name: 'settings' } }, { secretRef: { name: 'keys' } }] };
  const at = (version, others = version) => [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data: { RELEASE: others } },
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'keys' }, data: { KEY: btoa(others) } },
    webDeployment({ replicas, image: image(version), container }),
    webService(),
    statefulSetOf({ name: 'db', replicas: 2, image: image(others), container }),
    ...(addsWorkload && version !== 'v1'
      ? [webDeployment({ name: 'api', replicas: 1, container }), webService('api')]
      : []),
  ];
  const hasCandidate = ({ record }) => record.specOf('web')?.candidate !== undefined;
  const { unavailable } = limitsIn(options, replicas);
  const least = ({ record }) => replicas - (strategy === 'rolling' || record.hasTurnedBack ? unavailable : 0);
  return {
    target: 'web',
    change: ['-f', '-'],
    input: asList(at(tag, 'v2')),
    install: (cluster) => apply(cluster, at('v1')),
    promises: [
      promises.selectors(['web'], hasCandidate),
      promises.drains(['web'], hasCandidate),
      promises.keeps(
        'tested',
        ({ record }, pod) => record.step === 'commit' && pod.metadata.labels.app === 'web' && tagOf(pod) === tag,
      ),
      promises.configuration(strategy === 'canary' || strategy === 'blue-green'),
      strategy !== 'recreate' && tag !== 'dies' && promises.capacity(['web'], least),
    ].filter(Boolean),
    /** The objects are as the manifests have them, and kubectl can go on from there. */
    allowForSuccess(expected, found) {
      // A StatefulSet goes on naming the copies that it was tested with.
      const withOriginals = JSON.stringify(found['statefulset/db']).replace(/-rollout-\w{10}/g, '');
      if (options.drain) found['statefulset/db'] = JSON.parse(withOriginals);
      for (const manifest of at(tag, 'v2')) {
        const title = `${manifest.kind.toLowerCase()}/${nameOf(manifest)}`;
        expected[title] ??= structuredClone(found[title]) ?? 'missing';
        if (manifest.data) expected[title].data = manifest.data;
        for (const { metadata, spec } of [expected[title], found[title]].filter((each) => each?.metadata)) {
          delete spec?.template?.metadata.annotations['kubectl.kubernetes.io/restartedAt'];
          delete metadata.managedFields;
          delete metadata.annotations['kubectl.kubernetes.io/last-applied-configuration'];
        }
      }
    },
    workloadsAfter(hasSucceeded) {
      const [web, db] = hasSucceeded ? [tag, 'v2'] : ['v1', 'v1'];
      return [
        { kind: 'Deployment', name: 'web', tag: web, pods: times(replicas, web) },
        { kind: 'StatefulSet', name: 'db', tag: db, pods: times(2, db) },
        ...(addsWorkload && hasSucceeded ? [{ kind: 'Deployment', name: 'api', tag: 'v1', pods: ['v1'] }] : []),
      ];
    },
  };
}

export const APPS = { deployment, statefulSet, daemonSet, pair, application };
