import { duration, flag, flagName } from '../model/options.js';
import { jsonApi } from './json-api/provider.js';
import { prometheus } from './prometheus/provider.js';
import type { MetricProvider } from './provider.js';

const providers = [prometheus, jsonApi] as const;

type Merged<Each> = (Each extends unknown ? (each: Each) => void : never) extends (all: infer All) => void
  ? All
  : never;

/** Shared by the gates that read metrics. */
export const metricOptions = {
  ...(Object.assign({}, ...providers.map(({ options }) => options)) as Merged<(typeof providers)[number]['options']>),
  prometheusInterval: flag(duration.refine((ms) => ms >= 100, 'is less than 100ms').prefault('10s'), {
    value: 'duration',
    help: 'the time between two readings (default: 10s)',
  }),
};

/** The flags of which a gate needs one, for a message. */
export const PROVIDER_FLAGS = providers.map(({ name }) => flagName(name)).join(' or ');

export function hasProvider(options: Record<string, unknown>): boolean {
  return providers.some(({ name }) => options[name] !== undefined);
}

export function providerFault(options: Record<string, unknown>): string | undefined {
  const chosen: MetricProvider[] = providers.filter(({ name }) => options[name] !== undefined);
  return chosen.length > 1 ? `Give only one of ${PROVIDER_FLAGS}.` : chosen[0]?.fault(options);
}

/** Where none is chosen, queries are checked in the language of the first. */
export function providerOf(options: Record<string, unknown>): MetricProvider {
  return providers.find(({ name }) => options[name] !== undefined) ?? providers[0];
}
