import { z } from 'zod';
import { flag, reader } from './options.js';
import type { Via } from './steps.js';

const ROUTE = /^(?:httproutes?\/)?([a-z\d](?:[a-z\d.-]{0,251}[a-z\d])?)$/;
/** HTTP allows backticks too, but a gateway may quote with them in a rule language of its own. */
const HEADER = /^([\w!#$%&'*+.^|~-]{1,256}): *([!-_a-~][ -_a-~]{0,4095})$/;

const routeName = reader(
  (text) => ROUTE.exec(text)?.[1],
  "is not the name of an HTTPRoute in the workload's namespace",
);

function readHeader(text: string): Via['header'] {
  const [, name, value] = HEADER.exec(text) ?? [];
  return name && value ? { name, value } : undefined;
}

export const route = flag(z.preprocess((given) => [given].flat(), z.array(routeName).min(1)).optional(), {
  value: 'name',
  help: 'move the traffic by the weights of this Gateway API HTTPRoute (repeatable)',
  repeatable: true,
});

export const routeHeader = flag(
  reader(readHeader, "is not a header such as 'X-Canary: 1', in printable ASCII without backticks").optional(),
  { value: 'name: value', help: 'with --route, send requests that have this header to the new version' },
);

export const HEADER_NEEDS_ROUTE = '--route-header goes with --route.';

export function via({ route, routeHeader }: { route?: string[]; routeHeader?: Via['header'] }): Via | undefined {
  return route && { routes: [...new Set(route)].sort(), ...(routeHeader && { header: routeHeader }) };
}
