import type { Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import { type AnyObject, type Labels, RESOURCES, type Resource } from '../kube/kinds.js';
import { RELEASE_LABEL } from '../kube/marks.js';
import { isDeleted } from '../kube/objects.js';
import { formatSelector } from '../kube/selectors.js';

const GATE_LABEL = 'kube-rollout/gate';

/** A kind of object that gates have created in a namespace. */
export interface Trace {
  namespace: string;
  kind: string;
  resource: Resource;
}

/** The labels of what gates create. With the release's label, a ConfigMap or Secret would pass for a part of its record. */
export function gateLabels(key: string, kind?: string): Labels {
  return kind === 'ConfigMap' || kind === 'Secret'
    ? { [GATE_LABEL]: key }
    : { [RELEASE_LABEL]: key, [GATE_LABEL]: 'true' };
}

/** Pods go last, when nothing replaces them. Whoever may not list a kind leaves it to the garbage collector. */
export async function removeTraces(
  client: Client,
  key: string,
  traces: Trace[],
  remove: (object: AnyObject, resource: Resource) => Promise<void>,
): Promise<void> {
  const namespaces = [...new Set(traces.map(({ namespace }) => namespace))];
  const pods = namespaces.map((namespace) => ({ namespace, kind: 'Pod', resource: RESOURCES.Pod }));
  for (const { namespace, kind, resource } of [...traces, ...pods]) {
    const labelSelector = formatSelector({ matchLabels: gateLabels(key, kind) });
    const all = (await client.at(resource).list(kind, namespace, { labelSelector }).catch(ignoring(403))) ?? [];
    await Promise.all(all.filter((each) => !isDeleted(each)).map((each) => remove(each, resource)));
  }
}
