import type { z } from 'zod';
import { addressOf, titleOf } from '../kube/objects.js';
import { parseOptions } from '../model/options.js';
import type { GateCatalog, Given } from './catalog.js';
import type { Gate, GatedWorkload } from './gate.js';

/** One gate, for one workload. */
export interface Assignment {
  gate: Gate;
  workload: GatedWorkload;
  title: string;
  options: z.output<z.ZodObject>;
}

export function assignmentsOf(catalog: GateCatalog, given: Given, workloads: GatedWorkload[]): Assignment[] {
  return workloads.flatMap((workload) => {
    const own = catalog.givenFor(workload, workloads, given);
    const title = titleOf(addressOf(workload.kind, workload.namespace, workload.name));
    return catalog.gates
      .map((gate) => ({ gate, workload, title, options: parseOptions(gate.options, own) }))
      .filter(({ gate, options }) => gate.describe(options).length > 0);
  });
}

export function describeAssignments(assignments: Assignment[]): string[] {
  return assignments.flatMap(({ gate, title, options }) =>
    gate.describe(options).map((line) => `${title}: ${gate.name}: ${line}`),
  );
}
