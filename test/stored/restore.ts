import { isChunk, isRecord, pack, unpack } from './fixtures.js';

/** A controller would make these anew if it found none, so they come first, and it adopts them. */
const isAdopted = ({ kind }) => kind === 'Pod' || kind === 'ControllerRevision';

function collectionOf({ apiVersion, kind, metadata }) {
  const group = apiVersion === 'v1' ? 'api' : 'apis';
  return `/${group}/${apiVersion}/namespaces/${metadata.namespace}/${kind.toLowerCase()}s`;
}

export const pathOf = (object) => `${collectionOf(object)}/${object.metadata.name}`;

/** Tries again after a conflict with a controller. */
export function update(app, path: string, change: (live) => unknown) {
  const attempt = async () => {
    const live = await app.cluster.api('GET', path);
    change(live);
    return app.cluster.api('PUT', path, live);
  };
  return app.eventually(() => attempt().then(() => 'written', String)).toBe('written');
}

/** A paused Deployment scales up an empty ReplicaSet if it has no other. The record's Secrets quote every uid. */
function rankOf(item) {
  if (isAdopted(item)) return 0;
  if (isChunk(item)) return 3;
  return item.kind === 'ReplicaSet' && item.spec.replicas === 0 ? 2 : 1;
}

/**
 * Puts a fixture's objects into the namespaces of these apps. Only what the cluster chooses is replaced: the names of namespaces
 * and nodes, and the uids. Resolves to the fixture with those replaced, once its controllers have caught up.
 */
export async function restore(fixture, apps) {
  const [app] = apps;
  const stored = [...new Set(fixture.items.map(({ metadata }) => metadata.namespace))];
  const replaced = new Map([
    ...stored.map((name, index) => [name, apps[index].namespace]),
    ...(fixture.nodes ?? []).map((name, index) => [name, app.cluster.nodes[index]]),
  ]);
  const replace = (text) => text.replace(new RegExp([...replaced.keys()].join('|'), 'g'), (each) => replaced.get(each));
  const translate = (value) => JSON.parse(replace(JSON.stringify(value)));
  const hasOwners = (item) =>
    isAdopted(item) || (item.metadata.ownerReferences ?? []).every(({ uid }) => replaced.has(uid));

  const pending = fixture.items.toSorted((a, b) => rankOf(a) - rankOf(b));
  while (pending.length > 0) {
    const [item] = pending.splice(pending.findIndex(hasOwners), 1);
    const object = translate(item);
    if (isAdopted(object)) object.metadata.ownerReferences = undefined;
    // Paused, it makes no ReplicaSet of its own before the stored ones are there.
    if (object.kind === 'Deployment') object.spec.paused = true;
    if (isChunk(object)) object.data.chunk = pack(replace(unpack(object.data.chunk)));
    replaced.set(item.metadata.uid, (await create(object, app)).metadata.uid);
  }

  const restored = translate(fixture);
  // The digest of a created object is salted with its uid, so it cannot hold here. The release takes it anew.
  for (const { data } of restored.items.filter(isRecord))
    data['release.json'] = data['release.json'].replaceAll(/,"digest":"\w+"/g, '');
  await Promise.all(
    restored.items.filter((item) => !isAdopted(item) && !isChunk(item)).map((item) => finish(item, app)),
  );
  return restored;
}

/** A revision's data is compared byte by byte, so it can be adopted only if it was written in Go's escaping. */
async function create(object, app) {
  if (object.kind !== 'ControllerRevision') return app.cluster.api('POST', collectionOf(object), object);
  await app.send('create --validate=false', object);
  return app.cluster.api('GET', pathOf(object));
}

async function finish(item, app) {
  await update(app, pathOf(item), (live) => {
    if (item.kind === 'Deployment') live.spec.paused = item.spec.paused;
    if (item.kind === 'ConfigMap') live.data = item.data;
  });
  // Whoever changes a field becomes its owner, so the stored owners go back in a write that changes nothing else.
  const { managedFields } = item.metadata;
  if (managedFields) await update(app, pathOf(item), (live) => Object.assign(live.metadata, { managedFields }));
  if (item.spec?.template) await app.eventually(() => isReady(item, app)).toBe(true);
  // A new StatefulSet takes its template for the revision of the pods below its partition too.
  if (item.status) await update(app, `${pathOf(item)}/status`, (live) => Object.assign(live.status, item.status));
}

async function isReady(item, app) {
  const { metadata, spec, status } = await app.cluster.api('GET', pathOf(item));
  const { readyReplicas = 0, numberReady = readyReplicas, desiredNumberScheduled = spec.replicas } = status;
  return status.observedGeneration === metadata.generation && numberReady >= desiredNumberScheduled;
}
