import { KUBECTL_MANAGER, LAST_APPLIED } from '../kube/marks.js';
import {
  type Address,
  type AnyObject,
  type Draft,
  isDeleted,
  isWorkload,
  type ManagedFields,
  type Resource,
  titleOf,
} from '../kube/objects.js';
import { identityOf } from '../kube/readings.js';
import { edit, remove, returnFields, type Write } from '../kube/writes.js';
import { formatPath } from '../manifests/manifest.js';
import type { Account, Goal, Member, MemberType, Memory, Observed, Obstacle, Progress } from '../member/member.js';
import { changedByOthers, Turn, waitFor } from '../member/turn.js';
import { type Edit, setFields, stateOf } from './edits.js';
import { isNeverDeleted, WAVES } from './order.js';

/** The API server takes up a changed schema a moment later, and does not say when. */
const SCHEMA_DELAY_MS = 2000;

/** An object to create, or some fields of one to change. */
export interface ObjectSubject {
  resource: Resource;
  address: Address;
  wave: number;
  draft?: Draft;
  edits: Edit[];
  managedFields?: ManagedFields[];
  /** The release changes its definition too, and only the old schema is sure to take its old fields back. */
  followsSchema?: boolean;
  /** The old pods would read it, so a rollback deletes it before they start. */
  isUndoneFirst?: boolean;
}

export interface ObjectSaved {
  /** Saved before the write, so the write may or may not have landed. */
  isSent?: boolean;
  /** The resourceVersion that the write was decided on. A new schema can change fields and leave that as it is. */
  sentAt?: string;
  isDone?: boolean;
  /** Someone else wrote a field after us. */
  wasDisturbed?: boolean;
  /** Why the server would not take it back. */
  rejection?: string;
}

type ObjectMemory = Memory<ObjectSaved>;

export const plainObjects: MemberType<ObjectSubject> = {
  member: (subject) => new ObjectMember(subject),
  interests: (subjects) => subjects.map(({ resource, address }) => ({ resource, address })),
  movesBy: () => 'apply',
  forecast: () => [],
};

/** A plain object in a release. It is written once, and not watched. */
export class ObjectMember implements Member<ObjectMemory> {
  readonly title: string;
  readonly namespace: string;
  private readonly isWorkload: boolean;

  constructor(private readonly subject: ObjectSubject) {
    this.title = titleOf(subject.address);
    this.namespace = subject.address.metadata.namespace;
    this.isWorkload = isWorkload({ ...subject.address, apiVersion: subject.resource.apiVersion });
  }

  /**
   * What waits for the commit is looked at before each step, so that it fails the release before traffic moves. On the
   * way back, configuration is there before old pods start, and what was created goes once no new pod needs it.
   */
  wave(goal: Goal): number {
    const { wave, draft, followsSchema, isUndoneFirst } = this.subject;
    if (goal.kind !== 'restore') return this.isHeldBack(goal) ? WAVES.other : wave;
    if (isUndoneFirst || wave === WAVES.late || (wave === WAVES.configuration && !draft)) return -1;
    // A route's rules are as the manifest had them only once the workloads have taken their weights out.
    if (!draft && this.subject.address.kind === 'HTTPRoute') return 0.5;
    return draft || followsSchema || this.isWorkload ? 1 : 0;
  }

  next(goal: Goal, observed: Observed, memory: ObjectMemory, now: number): Progress<ObjectMemory> {
    const turn = new Turn(now, memory.stopwatches);
    const saved = { ...memory.saved };
    const obstacle = this.move(goal, observed, saved, turn);
    const { writes, notices, wakeAt, stopwatches } = turn;
    return { obstacle, writes, notices, wakeAt, memory: { saved, stopwatches } };
  }

  move(goal: Goal, observed: Observed, saved: ObjectSaved, turn: Turn): Obstacle | undefined {
    if (goal.kind === 'restore') return saved.isSent ? this.putBack(observed, saved, turn) : undefined;
    if (saved.isDone) return undefined;
    const { draft } = this.subject;
    const live = this.find(observed);
    const interference = this.interference(live);
    if (interference) return changedByOthers(interference);
    if (this.isHeldBack(goal)) return undefined;
    const obstacle = live ? (draft ? undefined : this.update(live, saved, turn)) : this.create(saved, turn);
    saved.isDone = !obstacle;
    return obstacle;
  }

  account(observed: Observed, { saved }: ObjectMemory): Account {
    const live = this.find(observed);
    const isLeft = live && saved.isSent && this.subject.draft && isNeverDeleted(live);
    return {
      left: isLeft ? [this.title] : [],
      stillBroken: saved.rejection
        ? { reason: 'Rejected', message: 'it cannot be put back', detail: saved.rejection }
        : undefined,
      wasDisturbed: saved.wasDisturbed,
    };
  }

  private isHeldBack(goal: Goal): boolean {
    return this.subject.wave === WAVES.late && goal.kind !== 'commit';
  }

  /** What someone else has done to it since the release was checked. */
  private interference(live: AnyObject | undefined): string | undefined {
    const { draft, edits } = this.subject;
    if (!live) return draft ? undefined : 'deleted it';
    if (isDeleted(live)) return 'began to delete it';
    if (draft) return this.isOurs(live) ? undefined : 'created it';
    const taken = edits.find((each) => stateOf(live, each) === 'theirs');
    return taken && `changed its ${formatPath(taken.path)}`;
  }

  /** It is created in kubectl's name, so that a later apply of any sort finds what it would after `kubectl apply`. */
  private create(saved: ObjectSaved, turn: Turn): Obstacle | undefined {
    saved.isSent = true;
    const object = this.subject.draft as Draft;
    return this.write(turn, 'creating it', [{ verb: 'create', object, manager: KUBECTL_MANAGER }]);
  }

  private update(live: AnyObject, saved: ObjectSaved, turn: Turn): Obstacle | undefined {
    const { edits, managedFields } = this.subject;
    const due = edits.filter((each) => stateOf(live, each) === 'before');
    // The write is atomic. If it shows in one field, the server has set the others back to their defaults.
    const hasLanded = saved.isSent && saved.sentAt !== live.metadata.resourceVersion && due.length < edits.length;
    const writes = hasLanded ? [] : edit(live, (draft) => setFields(draft, due, 'wanted'));
    if (writes.length > 0) Object.assign(saved, { isSent: true, sentAt: live.metadata.resourceVersion });
    return (
      this.write(turn, 'updating it', writes) ??
      this.write(turn, 'updating it', returnFields(live, managedFields)) ??
      awaitSchema(live, turn)
    );
  }

  /** A refusal must not keep the rest of the release from being undone. */
  private putBack(observed: Observed, saved: ObjectSaved, turn: Turn): Obstacle | undefined {
    const { draft, edits, managedFields, address } = this.subject;
    const live = this.find(observed);
    saved.rejection = observed.rejections?.[identityOf(this.subject.resource.apiVersion, address)];
    if (!live || isDeleted(live) || saved.rejection) return undefined;
    const attempt = (why: string, writes: Write[]): Obstacle | undefined =>
      this.write(
        turn,
        why,
        writes.map((write) => ({ ...write, optional: true })),
      );
    if (draft) return attempt('removing it', this.isOurs(live) && !isNeverDeleted(live) ? [remove(live)] : []);

    for (const { path } of edits.filter((each) => stateOf(live, each) === 'theirs')) {
      saved.wasDisturbed = true;
      turn.warn(`someone else changed its ${formatPath(path)}; their change is kept`);
    }
    const ours = edits.filter((each) => stateOf(live, each) === 'ours');
    return (
      attempt(
        'putting it back',
        edit(live, (object) => setFields(object, ours, 'before')),
      ) ??
      attempt('putting it back', returnFields(live, managedFields)) ??
      awaitSchema(live, turn)
    );
  }

  private isOurs({ metadata }: AnyObject): boolean {
    return metadata.annotations?.[LAST_APPLIED] === this.subject.draft?.metadata.annotations?.[LAST_APPLIED];
  }

  private write(turn: Turn, why: string, writes: Write[]): Obstacle | undefined {
    const { resource, draft } = this.subject;
    const waiting = turn.write(
      why,
      writes.map((write) => ({ ...write, resource })),
    );
    // A workload's progress is that of its pods.
    return waiting && { ...waiting, routine: this.isWorkload && !draft };
  }

  private find({ read }: Observed): AnyObject | undefined {
    return read?.get(identityOf(this.subject.resource.apiVersion, this.subject.address));
  }
}

function awaitSchema({ kind }: AnyObject, turn: Turn): Obstacle | undefined {
  const isDue = kind === 'CustomResourceDefinition' && !turn.lasted('schema', SCHEMA_DELAY_MS);
  return isDue ? waitFor('timer', 'waiting for its schema to take effect') : undefined;
}
