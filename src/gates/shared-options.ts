import { z } from 'zod';
import { RESOURCES } from '../kube/kinds.js';
import { type Need, needsOf } from '../kube/permissions.js';
import { headerSecrets } from '../model/headers.js';
import { flag, querySecrets, reader } from '../model/options.js';
import { checks, list } from './gate.js';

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
  checkGrpc: checks({
    value: 'port[/service]',
    help: "call gRPC's health service at this port of the new pods, by name or number (repeatable)",
  }),
  checkPort,
  checkTls: flag(z.boolean().optional(), { help: 'speak TLS to the pods, whose certificates are not verified' }),
  checkHttpMethod: flag(
    z
      .string()
      .regex(/^[A-Z]{3,20}$/, 'is not a method such as POST')
      .refine((method) => method !== 'CONNECT', 'asks for no response')
      .optional(),
    {
      value: 'method',
      help: 'the method of those requests (default: GET, or POST with --check-http-data)',
    },
  ),
  checkHttpData: flag(z.string().optional(), { value: 'text', help: 'their body', secretsIn: (text) => [text] }),
  checkHttpHeader: list({
    value: 'name: value',
    help: 'a header for those requests (repeatable)',
    secretsIn: headerSecrets,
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

export function withoutQuery(path: string): string {
  return path.replace(/\?.*/s, '?…');
}
