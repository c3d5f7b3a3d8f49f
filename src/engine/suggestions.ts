import type { Address } from '../kube/kinds.js';
import { targetFor } from '../manifests/target.js';
import { addressOfApp, isApp } from '../model/app.js';
import type { Result } from '../model/result.js';
import type { ReleaseRecord } from '../store/record.js';

type Here = { namespace: string };

/** A command line about a release under way. Its app names it, or else any one of its workloads. */
export function command(verb: string, record: ReleaseRecord, here: Here): string {
  const all = record.app ? [addressOfApp(record.app)] : record.addresses('workloads');
  const workload = all.find(({ metadata }) => metadata.namespace === here.namespace) ?? all[0];
  const id = `--id ${record.state.id}`;
  if (!workload) return `rollout ${verb} ${id}${namespaceFlag(record.namespace, here)}`;
  return commandFor(verb, workload, here, verb === 'status' ? '' : ` ${id}`);
}

export function commandFor(verb: string, workload: Address, here: Here, flags = ''): string {
  return `rollout ${verb} ${isApp(workload) ? `--app ${workload.metadata.name}` : targetFor(workload)}${flags}${namespaceFlag(workload.metadata.namespace, here)}`;
}

function namespaceFlag(namespace: string, here: Here): string {
  return namespace === here.namespace ? '' : ` -n ${namespace}`;
}

/** A suggested command must reach the same cluster when it is pasted. */
export function withScope<R extends Result>(
  ended: R,
  { namespace, context, kubeconfig }: { namespace?: string; kubeconfig?: string; context?: string | string[] },
): R {
  const flags = Object.entries({ '-n': namespace, '--context': context, '--kubeconfig': kubeconfig });
  return withFlags(ended, (command) =>
    flags
      .filter(([flag]) => !command.includes(` ${flag} `))
      .flatMap(([flag, values = []]) => [values].flat().map((each) => ` ${flag} ${shellWord(each)}`))
      .join(''),
  );
}

/** Adds to each suggested command, also where the message quotes it. */
export function withFlags<R extends Result>(ended: R, flagsFor: (command: string) => string): R {
  const message = ended.next.reduce(
    (text, command) => text.replaceAll(`\`${command}\``, () => `\`${command}${flagsFor(command)}\``),
    ended.message,
  );
  return { ...ended, message, next: ended.next.map((command) => command + flagsFor(command)) };
}

export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
