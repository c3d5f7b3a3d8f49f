import { z } from 'zod';
import { metricOptions } from '../../metrics/registry.js';
import { flag } from '../../model/options.js';
import { checks, list } from '../gate.js';
import { requestOptions, share } from '../shared-options.js';

export const compareOptions = z.object({
  ...requestOptions,
  ...metricOptions,
  compare: flag(z.boolean().default(false), {
    help: "judge the new version's errors against the old one's, by --check-http or by two counters",
  }),
  compareMargin: flag(share.refine((margin) => margin > 0, 'is not above 0%').prefault('2%'), {
    value: 'n%',
    help: 'pass once the error rate is shown to be less than this many points higher (default: 2%)',
  }),
  compareRequests: checks({
    value: 'query',
    help: 'the counter of all requests, such as http_requests_total{pod=~"{{pods}}"}',
  }),
  compareErrors: list({ value: 'query', help: 'the counter of those that failed' }),
});
export type CompareOptions = z.output<typeof compareOptions>;
