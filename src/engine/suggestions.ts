import type { Address } from '../kube/objects.js';
import { targetFor } from '../manifests/target.js';
import type { ReleaseRecord } from '../store/record.js';
import type { Session } from './session.js';

type Here = Pick<Session, 'namespace'>;

/** A command line about a release under way. Any one of its workloads names it. */
export function command(verb: string, record: ReleaseRecord, here: Here): string {
  const all = record.addresses('workloads');
  const workload = all.find(({ metadata }) => metadata.namespace === here.namespace) ?? all[0];
  const id = `--id ${record.state.id}`;
  if (!workload) return `rollout ${verb} ${id}${namespaceFlag(record.namespace, here)}`;
  return commandFor(verb, workload, here, verb === 'status' ? '' : ` ${id}`);
}

export function commandFor(verb: string, workload: Address, here: Here, flags = ''): string {
  return `rollout ${verb} ${targetFor(workload)}${flags}${namespaceFlag(workload.metadata.namespace, here)}`;
}

function namespaceFlag(namespace: string, here: Here): string {
  return namespace === here.namespace ? '' : ` -n ${namespace}`;
}
