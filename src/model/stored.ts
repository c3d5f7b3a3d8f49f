/** The parts that the schemas of a release's record share. Their keys are stored, and so must not be renamed. */
import { z } from 'zod';
import type { Address, PodTemplate, Resource } from '../kube/kinds.js';

/** An object whose type is defined elsewhere, as by Kubernetes or the plugin API. Only `shape` is checked. */
export function opaque<T = Record<string, unknown>>(
  shape: Partial<Record<keyof NoInfer<T>, z.ZodType>> = {},
): z.ZodType<T> {
  return z.looseObject(shape) as z.ZodType as z.ZodType<T>;
}

export const stringMap = z.record(z.string(), z.string());

const metadata = opaque({ name: z.string() });
export const addressSchema = opaque<Address>({ kind: z.string(), metadata });
export const podTemplate = opaque<PodTemplate>({ spec: opaque({ containers: z.array(opaque()) }) });
const withPods = opaque({ metadata, spec: opaque({ template: podTemplate }) });
export const workload = <T>(): z.ZodType<T> => withPods as z.ZodType<T>;
export const resourceSchema = opaque<Resource>({
  apiVersion: z.string(),
  plural: z.string(),
  isClusterWide: z.boolean().optional(),
});
