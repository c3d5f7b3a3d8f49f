import { z } from 'zod';
import { flag, reader } from '../model/options.js';
import type { Via } from '../model/steps.js';
import { routers, storedName } from './registry.js';

/** HTTP allows backticks too, but a gateway may quote with them in a rule language of its own. */
const HEADER = /^([\w!#$%&'*+.^|~-]{1,256}): *([!-_a-~][ -_a-~]{0,4095})$/;

const KINDS = routers
  .map(({ name, crossesNamespaces }) => `${name}/${crossesNamespaces ? '[NAMESPACE/]' : ''}NAME`)
  .join(', ');

const routeName = reader(storedName, `is not the name of an HTTPRoute, or KIND/NAME as in ${KINDS}`);

function readHeader(text: string): Via['header'] {
  const [, name, value] = HEADER.exec(text) ?? [];
  return name && value ? { name, value } : undefined;
}

export const route = flag(z.preprocess((given) => [given].flat(), z.array(routeName).min(1)).optional(), {
  value: 'name',
  help: `move the traffic by the weights of this HTTPRoute, or of ${KINDS} (repeatable)`,
  repeatable: true,
});

export const routeHeader = flag(
  reader(readHeader, "is not a header such as 'X-Canary: 1', in printable ASCII without backticks").optional(),
  { value: 'name: value', help: 'with --route, send requests that have this header to the new version' },
);

export const trustRoute = flag(z.boolean().optional(), {
  help: 'with --route, go on even if the controller of an Ingress is not known to follow its weights',
});

export const HEADER_NEEDS_ROUTE = '--route-header goes with --route.';

export function via(options: { route?: string[]; routeHeader?: Via['header']; trustRoute?: boolean }): Via | undefined {
  const { route, routeHeader: header, trustRoute: isTrusted } = options;
  return route && { routes: [...new Set(route)].sort(), ...(header && { header }), ...(isTrusted && { isTrusted }) };
}
