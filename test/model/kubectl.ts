import { parseArgs } from 'node:util';
import { pathOf, RESOURCES } from './api/resources.js';
import { copyOf, HASH, timestamp } from './objects.js';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const REVISION = 'deployment.kubernetes.io/revision';
const OPTIONS = {
  namespace: { type: 'string', short: 'n' },
  filename: { type: 'string', short: 'f' },
  selector: { type: 'string', short: 'l' },
  patch: { type: 'string', short: 'p' },
  ...Object.fromEntries(['type', 'replicas', 'validate', 'wait'].map((name) => [name, { type: 'string' }])),
  ...Object.fromEntries(
    ['all', 'overwrite', 'ignore-not-found', 'server-side', 'force-conflicts'].map((name) => [
      name,
      { type: 'boolean' },
    ]),
  ),
};
const SHORT_NAMES = {
  deploy: 'deployments',
  sts: 'statefulsets',
  ds: 'daemonsets',
  rs: 'replicasets',
  svc: 'services',
};

/** The few commands with which tests play the user. It throws at any other, and at any flag that it does not know. */
export async function kubectl(cluster, args, input) {
  const { values: flags, positionals: words } = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  const verb = words.splice(0, ['set', 'rollout'].includes(words[0]) ? 2 : 1).join(' ');
  if (!VERBS[verb]) throw new Error(`The model has no kubectl ${verb}.`);
  const settings = words.filter((word) => /=|-$/.test(word));
  const names = words.filter((word) => !settings.includes(word));
  const objects = flags.filename ? objectsIn(input, flags) : await objectsNamed(cluster, names, flags);
  const printed = [];
  for (const object of objects) printed.push(await VERBS[verb](cluster, object, { flags, settings }));
  return printed.filter((each) => typeof each === 'string').join('\n');
}

/** A Deployment's ReplicaSets, the oldest revision first. */
function revisionsOf(store, deployment) {
  const numberOf = ({ metadata }) => Number(metadata.annotations[REVISION]);
  return store.ownedBy(store.require(deployment), 'ReplicaSet').sort((a, b) => numberOf(a) - numberOf(b));
}

function objectsIn(input, { namespace }) {
  const { items = [JSON.parse(input)] } = JSON.parse(input);
  const isNamespaced = ({ kind }) => RESOURCES.find((each) => each.kind === kind).namespaced;
  return items.map((item) => (isNamespaced(item) ? { ...item, metadata: { namespace, ...item.metadata } } : item));
}

async function objectsNamed(cluster, words, { namespace, selector = '' }) {
  const [type, ...names] = words.flatMap((word, index) => word.split('/').slice(index > 0 ? -1 : 0));
  const { kind, namespaced } = RESOURCES.find(({ kind, name }) =>
    [kind.toLowerCase(), name].includes(SHORT_NAMES[type] ?? type),
  );
  const address = (name) => ({ kind, metadata: { namespace: namespaced ? namespace : undefined, name } });
  if (names.length > 0) return names.map(address);
  const { items } = await cluster.api('GET', `${pathOf(address())}?labelSelector=${encodeURIComponent(selector)}`);
  return items.map(({ metadata }) => address(metadata.name));
}

/** A verb that changes the stored object in place, as the field manager that kubectl would be. */
const edit =
  (manager, change) =>
  ({ store }, object, given) =>
    store.update(object, (draft) => change(draft, given), { manager });

const setKeys =
  (field) =>
  (draft, { settings }) => {
    const changes = settings.map((word) => (word.includes('=') ? word.split(/=(.*)/s) : [word.slice(0, -1)]));
    draft.metadata[field] = { ...draft.metadata[field], ...Object.fromEntries(changes) };
  };

const VERBS = {
  create: ({ store }, object) => store.create(object, { manager: 'kubectl-create' }),
  replace: ({ store }, object) => store.replace(object, { manager: 'kubectl-replace' }),
  label: edit('kubectl-label', setKeys('labels')),
  annotate: edit('kubectl-annotate', setKeys('annotations')),
  scale: edit('kubectl', ({ spec }, { flags }) => Object.assign(spec, { replicas: Number(flags.replicas) })),
  'rollout pause': edit('kubectl-rollout', ({ spec }) => Object.assign(spec, { paused: true })),
  'rollout resume': edit('kubectl-rollout', ({ spec }) => Object.assign(spec, { paused: false })),
  'rollout restart': edit('kubectl-rollout', ({ spec: { template } }) => {
    template.metadata.annotations = {
      ...template.metadata.annotations,
      'kubectl.kubernetes.io/restartedAt': timestamp(),
    };
  }),
  'set image': edit('kubectl-set', ({ spec }, { settings }) => {
    for (const [name, image] of settings.map((word) => word.split('=')))
      for (const container of (spec.jobTemplate?.spec ?? spec).template.spec.containers)
        if (['*', container.name].includes(name)) container.image = image;
  }),

  'rollout history'({ store }, object) {
    const row = ({ metadata: { annotations } }) =>
      `${annotations[REVISION]}  ${annotations['kubernetes.io/change-cause'] ?? '<none>'}`;
    return [
      `deployment.apps/${object.metadata.name}`,
      'REVISION  CHANGE-CAUSE',
      ...revisionsOf(store, object).map(row),
    ].join('\n');
  },

  /** Only the template goes back, where kubectl also takes the revision's annotations. */
  'rollout undo'({ store }, object) {
    const template = copyOf(revisionsOf(store, object).at(-2).spec.template);
    delete template.metadata.labels[HASH];
    store.update(object, ({ spec }) => Object.assign(spec, { template }), { manager: 'kubectl' });
  },

  apply({ store }, object, { flags }) {
    // Only for a new object: the model cannot merge by field owners.
    if (flags['server-side']) return store.create(object, { manager: 'kubectl' });
    const { kind, metadata } = object;
    const annotated = (annotations) => ({ ...object, metadata: { ...metadata, annotations } });
    const annotations = metadata.annotations ?? {};
    const wanted = annotated({ ...annotations, [LAST_APPLIED]: `${JSON.stringify(annotated(annotations))}\n` });
    const live = store.get(kind, metadata.namespace, metadata.name);
    const options = { manager: 'kubectl-client-side-apply' };
    if (!live) return store.create(wanted, options);
    const last = JSON.parse(live.metadata.annotations?.[LAST_APPLIED] ?? '{}');
    return store.replace(copyOf(mergedThreeWays(last, live, wanted)), options);
  },

  patch(cluster, object, { flags: { type = 'strategic', patch } }) {
    // Without lists, a strategic merge is a plain one.
    if (type === 'strategic' && patch.includes('[')) throw new Error('The model has no strategic merge of lists.');
    const contentType = `application/${type === 'json' ? 'json' : 'merge'}-patch+json`;
    return cluster.api('PATCH', `${pathOf(object)}?fieldManager=kubectl-patch`, JSON.parse(patch), contentType);
  },

  async delete({ store, time }, object, { flags }) {
    const { kind, metadata } = object;
    if (flags['ignore-not-found'] && !store.get(kind, metadata.namespace, metadata.name)) return;
    const { uid } = store.require(object).metadata;
    store.delete(object, { manager: 'kubectl' });
    if (flags.wait !== 'false') await time.until(() => !store.exists(uid));
  },
};

/** Lists are replaced whole, where kubectl merges some by name. */
function mergedThreeWays(last, live, wanted) {
  if (typeof wanted !== 'object' || wanted === null || Array.isArray(wanted)) return wanted;
  const kept = Object.entries(live ?? {}).filter(([key]) => !(key in (last ?? {})));
  const merged = Object.entries(wanted).map(([key, value]) => [key, mergedThreeWays(last?.[key], live?.[key], value)]);
  return Object.fromEntries([...kept, ...merged]);
}
