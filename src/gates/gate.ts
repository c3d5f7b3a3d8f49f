import { z } from 'zod';
import type {
  AnyObject,
  Draft,
  LabelSelector,
  Pod,
  PodTemplate,
  Resource,
  Service,
  ServicePort,
} from '../kube/kinds.js';
import type { Need } from '../kube/permissions.js';
import type { QueryContext } from '../metrics/provider.js';
import { type FlagText, flag } from '../model/options.js';
import type { Failed, ReleaseFacts, Sides } from '../model/reconciler.js';
import { opaque, stringMap } from '../model/stored.js';

/** A workload as it was when its release began. It is part of the record. */
export const gatedWorkloadSchema = z.object({
  kind: z.string(),
  name: z.string(),
  namespace: z.string(),
  selector: opaque<LabelSelector>(),
  /** Of the new version, by container. */
  images: stringMap,
  /** Of the Services that select its pods. */
  ports: z.array(opaque<ServicePort>()),
  /** The names of its ready pods. */
  oldPods: z.array(z.string()),
  /** It gets the checks that name no workload. */
  isDefault: z.boolean(),
});
export type GatedWorkload = z.infer<typeof gatedWorkloadSchema>;

interface GateContext extends QueryContext {
  workload: GatedWorkload;
  /** Whether `--compare` is given. */
  isComparing: boolean;
  /** The document in a file that one of the gate's options names. A later run gets it from the record. */
  documentIn(file: string): unknown;
  tell(text: string): void;
}

/** Before the release has written anything. */
export interface Preparation extends GateContext {
  /** Of the new version. */
  template: PodTemplate;
  /** Those of the workload's namespace, as they are and as the manifests want them. */
  services: Service[];
}

export type Made = Draft & Record<string, unknown>;

/** Under the release's lock, before any pod has changed. */
export interface BeforeContext extends GateContext {
  release: Omit<ReleaseFacts, 'record'> & { strategy: string };
  /** Differs each time that the gates run, but not when a killed run is resumed. */
  round: number;
  /** The percentage of the traffic that the plan gives the new version, now and at each verify step. */
  weight: number;
  weights: number[];
  /** The gate's own, for this workload. `save` puts it in the record, where anyone who may view can read it. */
  memory: Record<string, unknown>;
  save(): Promise<void>;
  /**
   * Creates a Job or a Service that ends with the release, or returns the one of that name that exists. The gate fails
   * if the server keeps answering with an error for `timeoutMs`, which is by default the gate's own.
   */
  create(object: Made, resource: Resource, timeoutMs?: number): Promise<AnyObject>;
  /** Makes a template read the release's new ConfigMaps and Secrets: from copies, while the originals are held back. */
  pointAtNewConfiguration(template: PodTemplate, timeoutMs?: number): Promise<void>;
  remove(object: AnyObject, resource: Resource): Promise<void>;
  /** The labels that make a pod end with the release. */
  marks: Record<string, string>;
}

/** At a verify step, once all new pods are ready. */
export interface VerifyContext extends BeforeContext {
  /** As they are at this moment: pods may be replaced while a gate works. */
  sides(): Sides;
  /** Puts these lines under the gate in the live view, until it has its answer. */
  show(lines: string[]): void;
  /** A watcher runs the gate, and will again and again, so the chances of a false alarm add up. */
  isRepeat: boolean;
}

export interface Passed {
  state: 'passed';
  text: string;
}

export type Finding = Passed | Failed;

export function pass(text: string): Passed {
  return { state: 'passed', text };
}

/** A check on a new version. It is called for each workload that has one of its checks, with that workload's options. */
export interface Gate<Options extends z.ZodObject = z.ZodObject> {
  name: string;
  /** Each becomes a flag, and a key of rollout.yaml. Gates that share an option share its schema. */
  options: Options;
  /** It works on the machine that runs the command, so no guard can run it. */
  isLocal?: boolean;
  /** Variables with credentials that it reads. One that the first run had, a later run must have too. */
  environment?(options: z.output<Options>): string[];
  /** What is wrong with the options taken together. */
  faults?(options: z.output<Options>): (string | false | undefined)[];
  /** A line for each check that the options ask for. Without any, the gate does not run. */
  describe(options: z.output<Options>): string[];
  /** The permissions that it needs, in the workload's namespace unless they name another. */
  needs?(options: z.output<Options>): (Need & { namespace?: string })[];
  /** Throws a `Refusal` for what cannot work. It writes nothing. */
  prepare?(options: z.output<Options>, preparation: Preparation): Promise<void>;
  /** Runs once in a release. */
  before?(options: z.output<Options>, context: BeforeContext): Promise<Finding | undefined>;
  /** Runs at every verify step and at `promote`. It keeps a deadline, and never passes without an answer. */
  verify?(options: z.output<Options>, context: VerifyContext): Promise<Finding>;
}

export function defineGate<Options extends z.ZodObject>(gate: Gate<Options>): Gate<Options> {
  return gate;
}

export interface Traits extends FlagText {
  /** Who gets a value that names no workload. */
  goesTo?: 'all' | 'default' | 'first default';
  /** Its values are the paths of YAML files. */
  isFile?: boolean;
}

export type List = z.ZodType<string[], string | number | (string | number)[] | undefined>;

/** A repeatable option, whose values may each name a workload. Check them in `faults`, which need not repeat them. */
export function list(traits: Traits): List {
  const value = z.union([z.string(), z.number()]).transform(String);
  return flag(z.union([z.array(value), value.transform((one) => [one])]).prefault([]), { ...traits, repeatable: true });
}

/** A list whose values each ask for a check. */
export function checks(traits: Traits): List {
  return list({ goesTo: 'default', ...traits });
}

/** For a message about one pod. */
export function podAndNode(pod: Pod | undefined): { pod?: string; node?: string } {
  return { pod: pod?.metadata.name, node: pod?.spec.nodeName };
}
