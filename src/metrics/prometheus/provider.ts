import { z } from 'zod';
import { FORWARDING, type Need, needsOf } from '../../kube/permissions.js';
import { headerOf, headerSecrets } from '../../model/headers.js';
import { flag, urlSecrets } from '../../model/options.js';
import type { MetricProvider, Series } from '../provider.js';
import { VARIABLES } from './access.js';
import type { Server } from './api.js';
import { promql } from './promql.js';

const SERVICE = /^(?:svc|service)\/([a-z\d-]+)\/([a-z\d-]+):([a-z\d-]+)(\/[!-~]*)?$/;

const options = {
  prometheus: flag(z.string().optional(), {
    value: 'url',
    help: `a URL, or svc/NAMESPACE/NAME:PORT; a bearer token is read from $${VARIABLES.token}`,
    secretsIn: urlSecrets,
  }),
  prometheusHeader: flag(z.union([z.array(z.string()), z.string().transform((one) => [one])]).prefault([]), {
    value: 'name: value',
    help: "a header for it, such as 'X-Scope-OrgID: shop' (repeatable)",
    repeatable: true,
    secretsIn: headerSecrets,
  }),
};

/** Prometheus, or anything with its API. */
export const prometheus: MetricProvider<typeof options> = {
  name: 'prometheus',
  title: 'Prometheus',
  options,
  environment: Object.values(VARIABLES),
  language: promql,
  fault({ prometheus, prometheusHeader }): string | undefined {
    if (!serverAt(prometheus))
      return '--prometheus takes a URL such as https://prometheus.example, or svc/NAMESPACE/NAME:PORT.';
    return prometheusHeader.every(headerOf)
      ? undefined
      : "--prometheus-header takes 'NAME: VALUE', in printable ASCII.";
  },
  needs({ prometheus }): (Need & { namespace: string })[] {
    const namespace = serverAt(prometheus)?.service?.namespace;
    const needs = [FORWARDING, ...needsOf({ Service: ['get'], Pod: ['list'] })];
    return namespace ? needs.map((need) => ({ ...need, namespace })) : [];
  },
  async ask(query, { prometheus, prometheusHeader }, context): Promise<Series[]> {
    const { instantQuery } = await import('./api.js');
    return instantQuery(query, serverAt(prometheus) as Server, prometheusHeader, context);
  },
};

function serverAt(text = ''): Server | undefined {
  const [, namespace, name = '', port = '', path = ''] = SERVICE.exec(text) ?? [];
  if (namespace) return { url: new URL(`http://localhost${path}`), service: { namespace, name, port } };
  return /^https?:\/\//.test(text) && URL.canParse(text) ? { url: new URL(text) } : undefined;
}
