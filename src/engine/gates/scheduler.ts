import { setMaxListeners } from 'node:events';
import { type Assignment, checkTimeout, describeWithheld, type Given } from '../../gates/catalog.js';
import { type BeforeContext, type Finding, podAndNode } from '../../gates/gate.js';
import { gateLabels, removeTraces } from '../../gates/traces.js';
import { referencesOf } from '../../kube/config-references.js';
import { RESOURCES } from '../../kube/kinds.js';
import { excerpt } from '../../manifests/manifest.js';
import { NoAnswer } from '../../model/no-answer.js';
import { parseOptions } from '../../model/options.js';
import type { Failure, Notice, Sides } from '../../model/reconciler.js';
import { endsAtFirstWave, type Plan, pause, type Step } from '../../model/steps.js';
import type { ResourceSpec } from '../../reconcilers/resource/reconciler.js';
import type { GateFinding, GateState } from '../../store/state.js';
import type { Wait } from '../reconciler-set.js';
import { NewConfiguration } from './configuration.js';
import { GateObjects, type RunContext } from './objects.js';

const LONGEST_LINE = 500;

/** The gates of one run, with all that the record leaves out. */
export interface Gating {
  state: GateState;
  given: Given;
  /** The documents in the files that the options name. */
  files: Record<string, unknown>;
  assignments: Assignment[];
  /** The specs of the release's plain objects. */
  objects: ResourceSpec[];
  warnings: { workload: string; text: string }[];
}

/** The gates of one verify step. */
interface Verification {
  sides: Map<Assignment, Sides>;
  cancel: AbortController;
  decided: AbortController;
  hasBegun: boolean;
  isRepeat: boolean;
  failure?: Failure;
  error?: unknown;
}

/** Runs gates beside the runner's loop, which goes on judging the pods, and hearing signals, while they work. */
export class GateScheduler {
  private readonly objects: GateObjects;
  private readonly configuration: NewConfiguration;
  private readonly hide: (text: string) => string;
  private readonly running = new Set<Promise<unknown>>();
  private verification?: Verification;
  /** A gate has put something of this round into the record. */
  private hasSaved = false;

  constructor(
    private readonly run: RunContext,
    private readonly gating: Gating | undefined,
  ) {
    this.objects = new GateObjects(run);
    this.configuration = new NewConfiguration(gating?.objects ?? []);
    this.hide = run.session.gates.hiderOf(gating?.given ?? {});
  }

  get areSet(): boolean {
    return this.at('verify').length > 0;
  }

  get mustPrepare(): boolean {
    return this.gating?.state.round === 0 && this.at('before').length > 0;
  }

  /** Whether the step under way has yet to pass them. */
  get arePending(): boolean {
    const { verification } = this;
    return (
      verification !== undefined &&
      (!verification.decided.signal.aborted || (verification.failure ?? verification.error) !== undefined)
    );
  }

  /** Fires when the gates of this step have all passed, or one has failed. */
  get decided(): AbortSignal {
    return (this.verification?.decided ?? new AbortController()).signal;
  }

  /** Runs the gates that come before any pod changes, one after the other. An interruption only ends them. */
  async prepare(): Promise<Failure | undefined> {
    const { session, lock, save } = this.run;
    const signal = AbortSignal.any([session.signal, lock.lost]);
    await save();
    for (const assignment of this.at('before')) {
      const finding = assignment.gate.before?.(assignment.options, this.contextOf(assignment, signal));
      const failure = await this.report(assignment, finding).catch((error: unknown) => {
        lock.lost.throwIfAborted();
        if (!signal.aborted) throw error;
      });
      if (failure || signal.aborted) return failure ?? undefined;
    }
    this.countRound();
    return undefined;
  }

  /** Whatever ends the step ends its gates. The rollback does not wait for them to be gone. */
  async during(step: () => Promise<Failure | undefined>, again?: 'again'): Promise<Failure | undefined> {
    if (!this.areSet) return step();
    const cancel = new AbortController();
    setMaxListeners(0, cancel.signal);
    this.verification = {
      sides: new Map(),
      cancel,
      decided: new AbortController(),
      hasBegun: false,
      isRepeat: again !== undefined,
    };
    try {
      const failure = await step();
      if (!failure) this.countRound();
      // A watcher saves nothing else, and the next one would take this round's passes for its own.
      if (!failure && again && this.hasSaved) await this.run.save();
      this.hasSaved = false;
      return failure;
    } finally {
      this.verification = undefined;
      cancel.abort();
    }
  }

  /** Takes in what the reconcilers show, starts the gates once all new pods are ready, and returns the failure of one. */
  attend(waits: Wait[]): Failure | undefined {
    const { verification } = this;
    if (verification?.error !== undefined) throw verification.error;
    if (!verification || verification.failure) return verification?.failure;
    for (const assignment of this.at('verify')) {
      const { title, workload } = assignment;
      const sides = waits.find(
        (wait) => wait.sides && wait.workload === title && wait.namespace === workload.namespace,
      )?.sides;
      if (sides) verification.sides.set(assignment, sides);
    }
    if (!verification.hasBegun && waits.length > 0 && waits.every(({ sides }) => sides?.isComplete))
      this.begin(verification);
    return undefined;
  }

  /** What a killed run has found does not outlast a pause. */
  pause(isBeforeFirstChange: boolean): void {
    if (!isBeforeFirstChange) this.countRound();
    const { withheld = [] } = this.gating?.state ?? {};
    const text = `the record does not hold ${describeWithheld(withheld)}, so \`promote\` must be given that again`;
    if (withheld.length > 0) this.run.session.emit({ type: 'notice', level: 'info', text });
  }

  /** Nor does what a watcher has found count for the run that goes on. */
  afterWatch(): void {
    if (this.gating?.state.round) this.countRound();
  }

  async ended(): Promise<void> {
    await Promise.allSettled(this.running);
  }

  async removeTraces(): Promise<void> {
    await this.ended();
    const { session, record } = this.run;
    const { key, gates } = record.state;
    await removeTraces(session.client, key, gates?.traces ?? [], (...found) => this.objects.remove(...found));
  }

  private begin(verification: Verification): void {
    const { signal } = verification.cancel;
    const { plan, place } = this.run.record.state;
    verification.hasBegun = true;
    const findings = new Map<Assignment, GateFinding>(
      [...verification.sides.keys()].map((each) => [
        each,
        { gate: each.gate.name, workload: each.title, passed: null },
      ]),
    );
    (this.gating as Gating).state.findings = [...findings.values()];
    const tasks = [...verification.sides.keys()].map(async (assignment) => {
      const sides = (): Sides => verification.sides.get(assignment) as Sides;
      try {
        const finding = assignment.gate.verify?.(assignment.options, {
          ...this.contextOf(assignment, signal),
          ...(endsAtFirstWave(lastMove(plan, place) ?? pause()) && { weight: shareAmong(sides()) }),
          sides,
          show: (lines) =>
            Object.assign(findings.get(assignment) ?? {}, { progress: lines.map((line) => this.fit(line)) }),
          isRepeat: verification.isRepeat,
        });
        const failure = await this.report(assignment, finding, findings.get(assignment));
        if (!failure) return;
        const needsPod = !failure.pod && this.run.record.state.settings.keepFailed;
        verification.failure ??= { ...failure, ...(needsPod && podAndNode(sides().new[0])) };
      } catch (error) {
        if (!verification.failure && !signal.aborted) verification.error ??= this.withoutSecrets(error);
      }
      verification.decided.abort();
    });
    const all: Promise<unknown> = Promise.all(tasks).then(() => {
      verification.decided.abort();
      this.running.delete(all);
    });
    this.running.add(all);
  }

  /** Tells of a pass, and returns a failure. */
  private async report(
    assignment: Assignment,
    work: Promise<Finding | undefined> | undefined,
    noted?: GateFinding,
  ): Promise<Failure | undefined> {
    const finding = await work?.catch((error: unknown): Finding => {
      if (error instanceof NoAnswer) return { state: 'failed', failure: error.failure };
      throw error;
    });
    if (finding?.state === 'passed') {
      const text = this.fit(finding.text);
      this.run.session.emit({ type: 'passed', workload: assignment.title, gate: assignment.gate.name, text });
      if (noted) Object.assign(noted, { passed: text, progress: undefined });
    }
    if (finding?.state !== 'failed') return undefined;
    const { message, detail, logs } = finding.failure;
    return {
      ...finding.failure,
      gate: assignment.gate.name,
      workload: assignment.title,
      namespace: assignment.workload.namespace,
      message: this.hide(message),
      detail: detail && this.fit(detail),
      logs: logs?.map((line) => this.fit(line)),
    };
  }

  private contextOf(assignment: Assignment, signal: AbortSignal): BeforeContext {
    const { session, record } = this.run;
    const save = (): Promise<void> => {
      this.hasSaved = true;
      return this.run.save();
    };
    const { id, key, startedAt, settings, strategy, plan, place } = record.state;
    const { state, given, files } = this.gating as Gating;
    const { gate, workload, title } = assignment;
    const slot = `${gate.name} ${workload.namespace} ${title}`;
    state.memory[slot] ??= {};
    const warned = new Set<string>();
    const warn = (text: string): void => {
      if (!warned.has(text) && !signal.aborted) this.say(assignment, 'warning', text);
      warned.add(text);
    };
    const ownTimeoutMs = parseOptions(checkTimeout, given).checkTimeout;
    const create: BeforeContext['create'] = (object, resource, timeoutMs = ownTimeoutMs) =>
      this.objects.create(object, resource, { signal, timeoutMs, warn });
    return {
      ...{ workload, signal, save, client: session.client, round: state.round, memory: state.memory[slot] },
      release: { id, key, startedAt, settings, strategy },
      timeoutMs: ownTimeoutMs,
      isComparing: given.compare === true,
      weight: weightAt(plan, place),
      weights: plan.flatMap(({ kind }, index) => (kind === 'verify' ? weightAt(plan, index) : [])),
      marks: gateLabels(key),
      documentIn: (file) => files[file],
      create,
      pointAtNewConfiguration: async (template, timeoutMs) => {
        for (const reference of referencesOf(template)) {
          const copy = await this.configuration.copyFor(session.client, reference, workload.namespace, key);
          if (copy) reference.rename((await create(copy, RESOURCES[reference.kind], timeoutMs)).metadata.name);
        }
      },
      remove: (object, resource) => this.objects.remove(object, resource),
      tell: (text) => this.say(assignment, 'info', text),
      warn,
    };
  }

  private say({ gate, title }: Assignment, level: Notice['level'], text: string): void {
    this.run.session.emit({ type: 'notice', level, workload: title, text: `${gate.name}: ${this.fit(text)}` });
  }

  /** The error keeps its class, by which the runner tells an outage from a fault. */
  private withoutSecrets(thrown: unknown): Error {
    const error = thrown instanceof Error ? thrown : new Error(String(thrown));
    return Object.defineProperty(error, 'message', { value: this.hide(error.message) });
  }

  /** It is hidden first, or a secret that is cut in two would show. */
  private fit(text: string): string {
    return excerpt(this.hide(text), LONGEST_LINE);
  }

  private at(moment: 'before' | 'verify'): Assignment[] {
    return this.gating?.assignments.filter(({ gate }) => gate[moment]) ?? [];
  }

  private countRound(): void {
    if (this.gating) this.gating.state.round++;
  }
}

/** The percentage that the steps before this place give the new version. A first install has all there is. */
function weightAt(plan: Plan, place: number): number {
  const last = lastMove(plan, place);
  if (last) return last.kind === 'shift' ? last.percent : last.kind === 'stage' ? 0 : 100;
  return plan[place]?.kind === 'verify' ? 100 : 0;
}

function lastMove(plan: Plan, place: number): Step | undefined {
  return plan.slice(0, place).findLast(({ kind }) => kind === 'stage' || kind === 'shift' || kind === 'replace');
}

/** The plan cannot say how large a first wave is. */
function shareAmong({ new: fresh, old }: Sides): number {
  return Math.ceil((100 * fresh.length) / Math.max(1, fresh.length + old.length));
}
