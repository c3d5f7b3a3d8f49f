import { isDeepStrictEqual } from 'node:util';
import { klona } from 'klona/json';
import { type Config, contentOf, copyOf } from '../../apply/config-copies.js';
import { setFields } from '../../apply/edits.js';
import type { Made } from '../../gates/gate.js';
import type { Client } from '../../kube/client.js';
import type { Reference } from '../../kube/config-references.js';
import { derivedName } from '../../kube/marks.js';
import { addressOf, keyOf } from '../../kube/objects.js';
import type { ResourceSpec } from '../../reconcilers/resource/reconciler.js';

/**
 * What a release makes of ConfigMaps and Secrets. While old pods serve, those that they read keep their old content,
 * so a gate's pods need a copy. The new pods' own copy will not do: there is none of what they do not read.
 */
export class NewConfiguration {
  private readonly changes: Map<string, ResourceSpec>;

  constructor(specs: ResourceSpec[]) {
    // Sealing an object is a change of its own, which leaves the content alone.
    const changed = specs.filter(({ edits, isIrreversible }) => edits.length > 0 && !isIrreversible);
    this.changes = new Map(changed.map((spec) => [keyOf(spec.address), spec]));
  }

  /** A copy with the new content, unless the original has that by now. */
  async copyFor(client: Client, { kind, name }: Reference, namespace: string, key: string): Promise<Made | undefined> {
    const address = addressOf(kind, namespace, name);
    const change = this.changes.get(keyOf(address));
    const live: Config | undefined = change && (await client.get(address));
    if (!change || !live) return undefined;
    const wanted = klona(live);
    setFields(wanted, change.edits, 'stored');
    if (isDeepStrictEqual(contentOf(live), contentOf(wanted))) return undefined;
    return { ...copyOf(wanted), metadata: { name: derivedName(name, `gate-${key}`), namespace } };
  }
}
