import { z } from 'zod';
import { flag, reader } from '../model/options.js';
import type { Via } from '../model/steps.js';
import { routerOf, routers } from './registry.js';

/** HTTP allows backticks too, but a gateway may quote with them in a rule language of its own. */
const HEADER = /^([\w!#$%&'*+.^|~-]{1,256}): *([!-_a-~][ -_a-~]{0,4095})$/;

const routeName = reader(
  (text) => routerOf(text).parse(text),
  `is not the name of ${routers.map(({ help }) => help.expects).join(', or of ')}`,
);

function readHeader(text: string): Via['header'] {
  const [, name, value] = HEADER.exec(text) ?? [];
  return name && value ? { name, value } : undefined;
}

export const route = flag(z.preprocess((given) => [given].flat(), z.array(routeName).min(1)).optional(), {
  value: 'name',
  help: `move the traffic by the weights of this ${routers.map(({ help }) => help.takes).join(' or ')} (repeatable)`,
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
