import { controlledBy, hashOf } from '../objects.js';

/** The ControllerRevision of a set's template, which is made or renumbered so that it is the newest. */
export function newestRevision(store, set, hashLabel) {
  const { name, namespace, annotations } = set.metadata;
  const { template } = set.spec;
  const all = store.ownedBy(set, 'ControllerRevision');
  const highest = Math.max(0, ...all.map(({ revision }) => revision));
  const hash = hashOf(template);
  const known = all.find(({ metadata }) => metadata.labels[hashLabel] === hash);
  if (known) return known.revision === highest ? known : store.set(known, { revision: highest + 1 });
  const labels = { ...template.metadata.labels, [hashLabel]: hash };
  return store.create({
    kind: 'ControllerRevision',
    metadata: { name: `${name}-${hash}`, namespace, labels, annotations, ownerReferences: controlledBy(set) },
    data: { spec: { template: { $patch: 'replace', ...template } } },
    revision: highest + 1,
  });
}

export function trimHistory(store, set, isInUse) {
  const unused = store.ownedBy(set, 'ControllerRevision').filter((revision) => !isInUse(revision));
  const newestFirst = unused.sort((a, b) => b.revision - a.revision);
  for (const revision of newestFirst.slice(set.spec.revisionHistoryLimit)) store.delete(revision);
}
