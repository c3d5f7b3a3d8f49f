import { z } from 'zod';
import type { Address, ConfigMap } from '../kube/kinds.js';
import { addressOf } from '../kube/objects.js';
import { Refusal } from '../refusal.js';
import { stringMap } from './stored.js';

/** A named application. Its namespace holds its history, and its objects may be in others too. */
export interface App {
  name: string;
  namespace: string;
}

const APP_API = 'kube-rollout/v1';
/** Helm's rule for a release's name. */
const APP_NAME = /^(?=.{1,53}$)[a-z\d](?:[a-z\d-]*[a-z\d])?(?:\.[a-z\d](?:[a-z\d-]*[a-z\d])?)*$/;
const ROLLED_BACK_KEY = 'rolled-back.json';

export function checkAppName(name: string): string {
  if (APP_NAME.test(name)) return name;
  const rule = 'up to 53 lower-case letters, digits and - . with a letter or digit at each end';
  throw new Refusal('InvalidOption', `--app ${JSON.stringify(name)} is not ${rule}.`);
}

/** No server has this kind. It is how locks and records name an app among the objects that they hold. */
export function addressOfApp({ name, namespace }: App): Address {
  return { ...addressOf('App', namespace, name), apiVersion: APP_API };
}

export function isApp({ apiVersion }: { apiVersion?: string }): boolean {
  return apiVersion === APP_API;
}

/** A release that did not become a revision. It is kept apart from Helm's records, where a rollback could pick it. */
const rolledBack = z.object({
  id: z.string(),
  key: z.string(),
  outcome: z.enum(['failed', 'aborted']),
  startedAt: z.string(),
  cause: z.string(),
  /** By workload and container, as in `deployment/web/app`. */
  images: stringMap,
  /** The newest revision at that time, or 0. */
  after: z.number(),
});
export type RolledBack = z.infer<typeof rolledBack>;

export function rolledBackAddress({ name, namespace }: App): Address<'ConfigMap'> {
  return addressOf('ConfigMap', namespace, `rollout-app-${name}`);
}

export function rolledBackData(releases: RolledBack[]): Record<string, string> {
  return { [ROLLED_BACK_KEY]: JSON.stringify(releases) };
}

/** Nothing depends on this list, so a damaged one counts as empty. */
export function rolledBackIn(configMap: ConfigMap | undefined): RolledBack[] {
  try {
    return z.array(rolledBack).parse(JSON.parse(configMap?.data?.[ROLLED_BACK_KEY] ?? ''));
  } catch {
    return [];
  }
}
