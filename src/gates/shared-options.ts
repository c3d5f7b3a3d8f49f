import { z } from 'zod';
import { RESOURCES } from '../kube/kinds.js';
import { type Need, needsOf } from '../kube/permissions.js';
import { flag, querySecrets, reader } from '../model/options.js';
import { checks, list } from './gate.js';

const HEADER = /^([\w!#$%&'*+.^`|~-]+):[ \t]*([\t -~]*?)[ \t]*$/;

export const JOBS = RESOURCES.Job;
export const RUNNING_JOBS: Need[] = [
  ...needsOf({ Job: ['get', 'list', 'create', 'delete'], Pod: ['list', 'watch', 'delete'] }),
  { resource: { apiVersion: 'v1', plural: 'pods/log' }, verbs: ['get'] },
];

/** Read as a fraction. The sign is needed, since 0.5 could mean either. */
export const share = reader(
  (text) => (/^(0|\d{1,2}(\.\d+)?%)$/.test(text) ? Number.parseFloat(text) / 100 : undefined),
  'is not a percentage below 100%, such as 0.5%',
);

export function formatShare(fraction: number): string {
  return `${Number((fraction * 100).toPrecision(3))}%`;
}

export const checkPort = list({
  value: 'port',
  help: "the pods' port to check, by name or number (default: their Service's, else their first)",
});

export const requestOptions = {
  checkHttp: checks({
    value: 'path',
    help: 'send requests for this path to the new pods (repeatable)',
    secretsIn: querySecrets,
  }),
  checkPort,
  checkHttpHeader: list({
    value: 'name: value',
    help: 'a header for those requests (repeatable)',
    secretsIn: (header) => [headerOf(header)?.[1] ?? header].flatMap((value) => [value, value.replace(/^\w+ /, '')]),
  }),
  checkHttpStatus: flag(
    z
      .union([z.string(), z.number()])
      .transform(String)
      .refine((text) => /^[1-5](\d\d|xx)(,[1-5](\d\d|xx))*$/.test(text), 'is not a list such as 200,3xx')
      .optional(),
    { value: 'codes', help: 'the expected statuses, such as 200,3xx (default: 2xx)' },
  ),
  checkHttpBody: flag(z.string().optional(), { value: 'text', help: 'text that every response must contain' }),
};
export type RequestOptions = z.output<z.ZodObject<typeof requestOptions>>;

export function headerOf(text: string): [name: string, value: string] | undefined {
  const [, name, value = ''] = HEADER.exec(text) ?? [];
  return name ? [name, value] : undefined;
}

export function withoutQuery(path: string): string {
  return path.replace(/\?.*/s, '?…');
}
