import { z } from 'zod';
import { FORWARDING, type Need, needsOf } from '../../kube/permissions.js';
import { flag, querySecrets } from '../../model/options.js';
import type { MetricProvider, Series } from '../provider.js';
import type { Server } from './api.js';
import { promql } from './promql.js';

const TOKEN_VARIABLE = 'ROLLOUT_PROMETHEUS_TOKEN';
const SERVICE = /^(?:svc|service)\/([a-z\d-]+)\/([a-z\d-]+):([a-z\d-]+)(\/[!-~]*)?$/;

const options = {
  prometheus: flag(z.string().optional(), {
    value: 'url',
    help: `a URL, or svc/NAMESPACE/NAME:PORT; a bearer token is read from $${TOKEN_VARIABLE}`,
    secretsIn: (url) => [...(/\/\/(.*)@/s.exec(url)?.[1]?.split(':') ?? []), ...querySecrets(url)],
  }),
};

/** Prometheus, or anything with its API. */
export const prometheus: MetricProvider<typeof options> = {
  name: 'prometheus',
  title: 'Prometheus',
  options,
  environment: [TOKEN_VARIABLE],
  language: promql,
  fault: ({ prometheus }) =>
    serverAt(prometheus)
      ? undefined
      : '--prometheus takes a URL such as https://prometheus.example, or svc/NAMESPACE/NAME:PORT.',
  needs({ prometheus }): (Need & { namespace: string })[] {
    const namespace = serverAt(prometheus)?.service?.namespace;
    const needs = [FORWARDING, ...needsOf({ Service: ['get'], Pod: ['list'] })];
    return namespace ? needs.map((need) => ({ ...need, namespace })) : [];
  },
  async ask(query, { prometheus }, context): Promise<Series[]> {
    const { instantQuery } = await import('./api.js');
    return instantQuery(query, serverAt(prometheus) as Server, TOKEN_VARIABLE, context);
  },
};

function serverAt(text = ''): Server | undefined {
  const [, namespace, name = '', port = '', path = ''] = SERVICE.exec(text) ?? [];
  if (namespace) return { url: new URL(`http://localhost${path}`), service: { namespace, name, port } };
  return /^https?:\/\//.test(text) && URL.canParse(text) ? { url: new URL(text) } : undefined;
}
