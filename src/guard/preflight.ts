/** Refuses a guard that could not work, before the release has changed anything. */
import type { V1PolicyRule } from '@kubernetes/client-node';
import type { Gating } from '../engine/gates/scheduler.js';
import type { Session } from '../engine/session.js';
import { hasStatus, ignoring } from '../kube/errors.js';
import { addressOf, groupOf, titleOf } from '../kube/objects.js';
import { missingPermissions, needsOf } from '../kube/permissions.js';
import { send } from '../kube/writes.js';
import type { RecordEntry } from '../model/reconciler.js';
import { isIdleAt, type Plan, viaOf } from '../model/steps.js';
import { Refusal } from '../refusal.js';
import { ACCOUNTS, accountOf, bindingOf, jobOf, type Manifest, type Placement, roleOf } from './manifests.js';

const FOR_THE_JOB = needsOf({
  Job: ['get', 'create', 'patch', 'delete'],
  Pod: ['list', 'watch'],
  Event: ['list', 'watch'],
});
const NAME_AN_ACCOUNT = 'Name an account that exists with --guard-account; charts/rollout makes one.';

/** `isOurs` tells the gates that the guard's program has. */
export function checkGatesTravel(gating: Gating | undefined, isOurs: (name: string) => boolean): void {
  const { gate } = gating?.assignments.find(({ gate }) => gate.isLocal || !isOurs(gate.name)) ?? {};
  if (!gate) return;
  const what = gate.isLocal ? `--${gate.name} runs on this machine` : `The gate "${gate.name}" is a plugin`;
  const message = `${what}, so it cannot go along with --detach. Use --check-job, or leave out --detach and run \`rollout watch\`.`;
  throw new Refusal('InvalidOption', message);
}

export function checkRoutersTravel(plan: Plan): void {
  const [router] = viaOf(plan)?.routers ?? [];
  if (!router) return;
  const message = `The router "${router.name}" is a plugin, so it cannot go along with --detach. Leave out --detach and run \`rollout watch\`.`;
  throw new Refusal('InvalidOption', message);
}

/** Kubernetes lets only an account that holds a Role's permissions write that Role, or a binding to it. */
export function checkNoRolesToWrite(plan: Plan, entries: RecordEntry[]): void {
  const entry = entries.find(
    ({ apiVersion = '', action }) =>
      groupOf(apiVersion) === 'rbac.authorization.k8s.io' &&
      (action === 'update' || action === 'hook' || (action === 'create' && isIdleAt(plan, 0))),
  );
  if (!entry) return;
  const title = titleOf(addressOf(entry.kind, '', entry.name));
  throw new Refusal(
    'Forbidden',
    `The guard might have to write ${title}, which takes more than its own Role gives. Name an account that may with --guard-account.`,
  );
}

export async function checkMayCreate(
  { client }: Session,
  namespace: string,
  placement: Placement,
  roles: Map<string, V1PolicyRule[]>,
): Promise<void> {
  const guard = { name: 'rollout-guard', namespace };
  const { account } = placement;
  const all = [...roles].map(([scope, rules]) => roleOf(guard, scope, rules));
  const forAccount = account ? [] : [accountOf(guard), ...all, ...all.map((role) => bindingOf(guard, role))];
  const missing = await missingPermissions(client, namespace, FOR_THE_JOB);
  if (missing.length > 0)
    throw new Refusal('Forbidden', `--detach needs these rights in namespace "${namespace}": ${missing.join(', ')}.`);

  // A namespace that the release has yet to create answers 404, and so does a binding to a Role that is only tried.
  const attempt = ({ resource, object }: Manifest, advice = ''): Promise<unknown> =>
    send({ verb: 'create', object, resource }, client, { dryRun: true }).catch((error: unknown) => {
      if (!hasStatus(error, 400, 403, 422)) return ignoring(404, 409)(error);
      const message = `The guard's ${object.kind} cannot be created: ${error.message}\n${advice}`.trim();
      throw new Refusal(error.status === 403 ? 'Forbidden' : 'Rejected', message);
    });
  for (const each of forAccount) await attempt(each, NAME_AN_ACCOUNT);
  await attempt(jobOf(guard, placement));
  const look = (name: string): Promise<unknown> =>
    client.at(ACCOUNTS).get(addressOf('ServiceAccount', namespace, name));
  if (account && !(await look(account).catch((error: unknown) => ignoring(403)(error) ?? true)))
    throw new Refusal(
      'InvalidOption',
      `--guard-account: there is no service account "${account}" in namespace "${namespace}".`,
    );
}
