import type { z } from 'zod';
import type { Client } from '../kube/client.js';
import type { Labels } from '../kube/kinds.js';
import type { Need } from '../kube/permissions.js';

const PLACEHOLDER = /\{\{\s*([\w-]*)\s*\}\}/g;

export interface Series {
  labels: Labels;
  value: number;
}

/** What a provider gets of the gate that asks. */
export interface QueryContext {
  client: Client;
  /** Fires when the gate's answer is no longer wanted. */
  signal: AbortSignal;
  /** How long the gate may go without an answer. */
  timeoutMs: number;
  warn(text: string): void;
}

export interface Query {
  text: string;
  /** A time in the past, in milliseconds. */
  at?: number;
  timeoutMs: number;
}

export interface QueryLanguage {
  /** A query that always has an answer. */
  trivial: string;
  /** `lists` are the placeholders that stand for several pods here. */
  placeholderFault(query: string, lists: string[]): string | undefined;
  /** Puts the workload and the lists of pods in for their placeholders, as text. */
  fill(query: string, workload: { name: string; namespace: string }, lists: Record<string, string[]>): string;
  /** Absent if it has no counters by pod, and so cannot serve `--compare`. */
  counters?: {
    isRate(query: string): boolean;
    /** One query for the series of several, so that they are read at one moment. Each has its key as this label. */
    union(queries: Record<string, string>, label: string): string;
  };
}

/** A system that keeps metrics. */
export interface MetricProvider<Options extends z.ZodRawShape = z.ZodRawShape> {
  /** Giving the option of this name chooses the provider. */
  name: string;
  title: string;
  options: Options;
  /** The variables with its credentials. */
  environment: string[];
  language: QueryLanguage;
  fault(options: z.output<z.ZodObject<Options>>): string | undefined;
  needs(options: z.output<z.ZodObject<Options>>): (Need & { namespace: string })[];
  /** One try. It throws a `Refusal` for what can never work, which for the query's own fault is `InvalidQuery`. */
  ask(query: Query, options: z.output<z.ZodObject<Options>>, context: QueryContext): Promise<Series[]>;
}

export function placeholdersIn(query: string): { written: string; name: string; index: number }[] {
  return [...query.matchAll(PLACEHOLDER)].map(({ 0: written, 1: name = '', index }) => ({ written, name, index }));
}

/** A placeholder without a text stays as it is. */
export function fillIn(query: string, textOf: (name: string) => string | undefined): string {
  return query.replace(PLACEHOLDER, (written, name: string) => textOf(name) ?? written);
}
