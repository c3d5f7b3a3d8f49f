import { RESOURCES } from '../api/resources.js';

/** Deletes what has lost all its owners, and drops the references to owners that are gone. */
export const garbageCollector = {
  isNews: (store, after) => !after || (after.metadata.ownerReferences ?? []).some(({ uid }) => !store.exists(uid)),
  sync({ store }) {
    for (const object of RESOURCES.flatMap(({ kind }) => store.list(kind))) {
      const owners = object.metadata.ownerReferences ?? [];
      const ownerReferences = owners.filter(({ uid }) => store.exists(uid));
      if (ownerReferences.length === owners.length) continue;
      if (ownerReferences.length === 0) store.delete(object);
      else store.set(object, { metadata: { ...object.metadata, ownerReferences } });
    }
  },
};
