import { klona } from 'klona/json';
import type { AnyObject, Draft } from '../kube/kinds.js';
import { isKind, isWorkload } from '../kube/objects.js';
import { isMap, valueAt } from '../manifests/manifest.js';
import { keepHelmMarks } from './helm.js';
import { Ownership, type Sameness } from './ownership.js';

/** Maps that many write to, so that only single keys are ever removed. */
const SHARED = /\/metadata(\/labels|\/annotations)?$/;
/** Choices of one among several fields, such as a volume's source: the API's patch strategy `retainKeys`. */
const UNIONS =
  /^Deployment\/spec\/strategy$|^(Deployment|StatefulSet|DaemonSet|Job|CronJob|PodTemplate)\/.*\/(volumes|resourceClaims)\/ITEM$/;
/** The API's patch strategy `replace`. */
const REPLACED = /^PodDisruptionBudget\/spec\/selector$/;
const POD_SPECS = [
  ['spec', 'template', 'spec'],
  ['spec', 'jobTemplate', 'spec', 'template', 'spec'],
];

/**
 * The three-way merge of `kubectl apply`: the live object with the manifest's fields, and without those that the
 * previous manifest had and this one drops. Defaults and admission are left to the server's dry run of the result.
 *
 * The server cannot do this part. A strategic merge patch must already list what is dropped, and a server-side apply
 * drops only what that very manager had applied on the server. For a chart, `previous` is the manifest of the last revision.
 */
export function merge(live: AnyObject, applied: Draft, previous?: object): AnyObject {
  const merged = mergeValue(klona(live), applied, Ownership.of(live, applied, previous), live.kind) as AnyObject;
  keepHelmMarks(live, merged);
  if (isWorkload(merged) || isKind(merged, 'Job') || merged.kind === 'CronJob')
    for (const path of POD_SPECS) alignAccountAlias(valueAt(merged, path), valueAt(applied, path), valueAt(live, path));
  // kubectl would fall back to one replica, which no one means by handing the count to an autoscaler.
  if (isWorkload(merged) && merged.kind !== 'DaemonSet')
    merged.spec.replicas ??= valueAt(live, ['spec', 'replicas']) as number;
  // This is a default, which no manifest owns and OnDelete does not allow.
  const strategy = isKind(merged, 'StatefulSet') ? merged.spec.updateStrategy : undefined;
  if (strategy?.type === 'OnDelete' && !valueAt(applied, ['spec', 'updateStrategy', 'rollingUpdate']))
    delete strategy.rollingUpdate;
  return merged;
}

/** `path` is like `Deployment/spec/template/spec/containers/ITEM`. */
function mergeValue(live: unknown, wanted: unknown, owners: Ownership, path: string): unknown {
  if (Array.isArray(live) && Array.isArray(wanted)) return mergeList(live, wanted, owners, path);
  if (!isMap(wanted)) return klona(wanted);
  const isReplaced = REPLACED.test(path) || (owners.isAtomic && !SHARED.test(path));
  const had = isMap(live) && !isReplaced ? live : {};
  const isUnion = UNIONS.test(path) && Object.keys(wanted).length > 0;
  const fields = [...new Set([...Object.keys(isUnion ? {} : had), ...Object.keys(wanted)])].map((key) => {
    const [was, asked] = [valueAt(had, [key]), valueAt(wanted, [key])];
    const [field, below] = [owners.field(key), `${path}/${key}`];
    if (asked !== undefined && asked !== null) return [key, mergeValue(was, asked, field, below)];
    // A key without a value removes the field, whoever set it. What admission gave it, such as a claim's class, stays.
    if (asked === null && field.isOwned && !SHARED.test(below)) return [key, undefined];
    return [key, remainderOf(was, field, below)];
  });
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}

/** What stays of a field that the manifest does not have. */
function remainderOf(live: unknown, owners: Ownership, path: string): unknown {
  if (!owners.wasApplied || live === undefined) return live;
  const isKeyed = Array.isArray(live) && owners.sameness !== undefined;
  if (!isKeyed && owners.isDropped && !SHARED.test(path)) return undefined;
  if (!isKeyed && (!isMap(live) || (owners.isAtomic && !SHARED.test(path)))) return live;
  const rest = mergeValue(live, isKeyed ? [] : {}, owners, path) as object;
  return Object.keys(rest).length > 0 ? rest : undefined;
}

/**
 * The manifest's items come in its order, which matters to `$(NAME)` in `env`. An item that someone else added goes
 * before the first that it used to precede: live `a theirs b` and wanted `a new b` give `a new theirs b`. As with
 * kubectl, it also precedes as many new items as there are dropped ones.
 */
function mergeList(live: unknown[], wanted: unknown[], owners: Ownership, path: string): unknown[] {
  const isSame = owners.sameness;
  if (!isSame) return klona(wanted);
  const unwanted = live.filter((item) => !wanted.some((each) => isSame(each, item)));
  const theirs = unwanted.filter((item) => !owners.item(item, isSame).wasApplied);
  let vacancies = unwanted.length - theirs.length;
  const merged = wanted.flatMap((item, index) => {
    const was = counterpart(live, wanted, index, isSame);
    const place = was === undefined && vacancies-- > 0 ? live.length : live.indexOf(was);
    const preceding = theirs.filter((each) => live.indexOf(each) < place);
    return [...theirs.splice(0, preceding.length), mergeValue(was, item, owners.item(item, isSame), `${path}/ITEM`)];
  });
  return [...merged, ...theirs];
}

/** A list may repeat a key, as `env` often does. The second item of a name then goes with the second. */
function counterpart(live: unknown[], wanted: unknown[], index: number, isSame: Sameness): unknown {
  const namesakes = (items: unknown[]): unknown[] => items.filter((each) => isSame(wanted[index], each));
  return namesakes(live)[namesakes(wanted.slice(0, index)).length];
}

/** The server fills in either name from the other, so one that stayed would bring the old account back. */
function alignAccountAlias(merged: unknown, wanted: unknown, live: unknown): void {
  if (!isMap(merged) || !isMap(wanted)) return;
  const names = ['serviceAccountName', 'serviceAccount'];
  if (names.every((name) => merged[name] === valueAt(live, [name]))) return;
  const account = wanted.serviceAccountName || wanted.serviceAccount;
  for (const name of names) {
    if (account) merged[name] = account;
    else delete merged[name];
  }
}
