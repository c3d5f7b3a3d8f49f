import { Refusal } from '../refusal.js';

const DEPLOYMENT = /^deploy(?:ments?)?(?:(?:\.v1)?\.apps)?$/i;
const OBJECT_NAME = /^[a-z\d](?:[a-z\d.-]{0,251}[a-z\d])?$/i;
const NAMESPACE = /^[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?$/;

/** Which workloads a command is about. With neither field, it is the one release under way. */
export interface Target {
  name?: string;
  selector?: string;
}

/** Reads `web`, `deploy/web`, `deployment web` or `-l SELECTOR`. */
export function parseTarget(words: string[], selector: string | undefined): Target {
  if (selector !== undefined) {
    if (words.length > 0) throw invalid('Give a name or --selector, not both.');
    if (selector.trim() === '') throw invalid('--selector is empty, which would match every Deployment.');
    return { selector };
  }
  if (words.length === 0) return {};
  const parts = words.flatMap((word) => word.split('/'));
  const [name = '', kind = 'deployment', ...extra] = parts.toReversed();
  if (extra.length > 0 || !OBJECT_NAME.test(name)) {
    throw invalid(`${JSON.stringify(words.join(' '))} is not a target. Write web, deploy/web or deployment web.`);
  }
  if (!DEPLOYMENT.test(kind))
    throw invalid(`${JSON.stringify(kind)} is not a kind that can be released: only Deployments are.`);
  return { name };
}

export function checkNamespace(namespace: string): string {
  if (NAMESPACE.test(namespace)) return namespace;
  throw new Refusal('InvalidOption', `${JSON.stringify(namespace)} is not a namespace's name.`);
}

function invalid(message: string): Refusal {
  return new Refusal('InvalidTarget', message);
}
