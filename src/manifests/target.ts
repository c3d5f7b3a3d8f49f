import { type Address, SHORT_NAMES, WORKLOAD_KINDS, type WorkloadKind } from '../kube/kinds.js';
import { Refusal } from '../refusal.js';

const OTHER_KINDS = /^((pod|job|cronjob|replicaset|service|rollout)s?|po|cj|rs|svc)$/i;
const OBJECT_NAME = /^[a-z\d](?:[a-z\d.-]{0,251}[a-z\d])?$/i;
const NAMESPACE = /^[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?$/;

/** Which workloads a command is about. With none of these fields, it is the one release under way. */
export interface Target {
  name?: string;
  /** Left out, a name is a Deployment's if there is one. */
  kind?: WorkloadKind;
  selector?: string;
  /** The name of an app in the command's namespace. */
  app?: string;
  /** Objects of any kind and namespace, which need not exist: those of the manifests. */
  objects?: Address[];
}

/** Reads `web`, `deploy/web`, `deployment web`, `sts/db`, `ds/agent` or `-l SELECTOR`. */
export function parseTarget(words: string[], selector: string | undefined): Target {
  if (selector !== undefined) {
    if (words.length > 0) throw invalid('Give a name or --selector, not both.');
    if (selector.trim() === '') throw invalid('--selector is empty, which would match every workload.');
    return { selector };
  }
  if (words.length === 0) return {};
  if (namesSeveral(words)) {
    const remedy = 'Run the command for each, or choose them together by a label, with -l KEY=VALUE.';
    throw invalid(`A target is one workload, and ${JSON.stringify(words.join(' '))} names several. ${remedy}`);
  }
  const parts = words.flatMap((word) => word.split('/'));
  const [name = '', typed, ...extra] = parts.toReversed();
  if (extra.length > 0 || !OBJECT_NAME.test(name)) {
    throw invalid(`${JSON.stringify(words.join(' '))} is not a target. Write web, deploy/web, sts/db or ds/agent.`);
  }
  if (typed === undefined) return { name };
  const kind = kindNamed(typed);
  if (kind) return { name, kind };
  throw invalid(
    `${JSON.stringify(typed)} is not a kind that can be released: only Deployments, StatefulSets and DaemonSets are.`,
  );
}

/** `api worker`, `api,worker`, `deploy api worker` or `deploy/api deploy/worker`, but not `cronjob report`. */
function namesSeveral(words: string[]): boolean {
  const [first = '', ...rest] = words;
  const names = kindNamed(first) || OTHER_KINDS.test(first) ? rest : words;
  return names.flatMap((word) => word.split(',')).filter(Boolean).length > 1;
}

function kindNamed(word: string): WorkloadKind | undefined {
  return WORKLOAD_KINDS.find((each) =>
    new RegExp(`^(${SHORT_NAMES[each]}|${each}s?)((\\.v1)?\\.apps)?$`, 'i').test(word),
  );
}

/** How a command line names this workload. */
export function targetFor({ kind, metadata: { name } }: Address): string {
  return kind === 'Deployment' ? name : `${SHORT_NAMES[kind as WorkloadKind]}/${name}`;
}

export function checkNamespace(namespace: string): string {
  if (NAMESPACE.test(namespace)) return namespace;
  throw new Refusal('InvalidOption', `${JSON.stringify(namespace)} is not a namespace's name.`);
}

function invalid(message: string): Refusal {
  return new Refusal('InvalidTarget', message);
}
