import { z } from 'zod';
import { flag, urlSecrets } from '../../model/options.js';
import { fillIn, type MetricProvider, placeholdersIn, type QueryLanguage, type Series } from '../provider.js';
import { HEADERS_VARIABLE, partsOf, TIME } from './query.js';

const options = {
  metricsApi: flag(z.string().optional(), {
    value: 'url',
    help: `a server that answers JSON, for queries of the form '/PATH $.JSONPATH'; headers are read from $${HEADERS_VARIABLE}`,
    secretsIn: urlSecrets,
  }),
};

const language: QueryLanguage = {
  trivial: '',
  placeholderFault(query, lists): string | undefined {
    const known = [...lists, 'namespace', 'workload'];
    const stray = placeholdersIn(query).find(({ name }) => !known.includes(name) && !TIME.test(name));
    if (stray)
      return `has ${stray.written}, which is none of ${[...known, 'now', 'now-5m'].map((each) => `{{${each}}}`).join(', ')}`;
    return partsOf(query) ? undefined : 'must be a path and a JSONPath, as in /stats $.errors < 5';
  },
  fill(query, { name, namespace }, lists): string {
    const { path = '', selector = '' } = partsOf(query) ?? {};
    // No pod is named `-`, while an empty list might select them all.
    const pods = Object.entries(lists).map(([key, names]) => [key, [...new Set(names)].sort().join(',') || '-']);
    const texts: Record<string, string> = { namespace, workload: name, ...Object.fromEntries(pods) };
    const filled = (text: string, escaped: (value: string) => string): string =>
      fillIn(text, (key) => (Object.hasOwn(texts, key) ? escaped(texts[key] as string) : undefined));
    const inString = (value: string): string =>
      value.replace(/[^\w.,-]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
    return `${filled(path, encodeURIComponent)} ${filled(selector, inString)}`;
  },
};

/** Any server that answers a GET with JSON, such as Datadog's or an app's own. */
export const jsonApi: MetricProvider<typeof options> = {
  name: 'metricsApi',
  title: 'the metrics API',
  options,
  environment: [HEADERS_VARIABLE],
  language,
  fault: ({ metricsApi = '' }) =>
    /^https?:\/\//.test(metricsApi) && URL.canParse(metricsApi)
      ? undefined
      : '--metrics-api takes a URL such as https://api.example.com.',
  needs: () => [],
  async ask(query, { metricsApi = '' }, context): Promise<Series[]> {
    return (await import('./api.js')).select(query, new URL(metricsApi), context);
  },
};
