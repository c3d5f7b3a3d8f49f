import { isDeepStrictEqual } from 'node:util';
import { type Config, contentOf, copyOf } from '../../application/copies.js';
import type { Made } from '../../gates/gate.js';
import type { Client } from '../../kube/client.js';
import { derivedName } from '../../kube/marks.js';
import { addressOf, placeOf } from '../../kube/objects.js';
import { setFields } from '../../objects/edits.js';
import type { ObjectSubject } from '../../objects/member.js';
import type { Reference } from '../../workloads/references.js';

/**
 * What a release makes of ConfigMaps and Secrets. While old pods serve, those that they read keep their old content,
 * so a gate's pods need a copy. The new pods' own copy will not do: there is none of what they do not read.
 */
export class NewConfiguration {
  private readonly changes: Map<string, ObjectSubject>;

  /** `subjects` are those of the release's plain objects. */
  constructor(subjects: unknown[]) {
    // Sealing an object is a change of its own, which leaves the content alone.
    const changed = (subjects as ObjectSubject[]).filter(
      ({ edits, isIrreversible }) => edits.length > 0 && !isIrreversible,
    );
    this.changes = new Map(changed.map((subject) => [placeOf(subject.address), subject]));
  }

  /** A copy with the new content, unless the original has that by now. */
  async copyFor(client: Client, { kind, name }: Reference, namespace: string, key: string): Promise<Made | undefined> {
    const address = addressOf(kind, namespace, name);
    const change = this.changes.get(placeOf(address));
    const live: Config | undefined = change && (await client.get(address));
    if (!change || !live) return undefined;
    const wanted = structuredClone(live);
    setFields(wanted, change.edits, 'stored');
    if (isDeepStrictEqual(contentOf(live), contentOf(wanted))) return undefined;
    return { ...copyOf(wanted), metadata: { name: derivedName(name, `gate-${key}`), namespace } };
  }
}
