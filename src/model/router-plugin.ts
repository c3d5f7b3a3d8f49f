import { z } from 'zod';
import type { AnyObject } from '../kube/kinds.js';

/** What a record keeps of a plugin's router: enough to find its routes and to free them without the plugin. */
export const storedRouterSchema = z.object({
  /** The `KIND` of `--route KIND/NAME`. */
  name: z.string().regex(/^[a-z][a-z\d-]{0,39}$/),
  kind: z.string().regex(/^[A-Z][A-Za-z\d]*$/),
  resource: z.object({
    apiVersion: z.string().regex(/^[a-z\d][a-z\d.-]*\/[a-z\d]+$/),
    plural: z.string().regex(/^[a-z][a-z\d-]*$/),
  }),
});
export type StoredRouter = z.infer<typeof storedRouterSchema>;

/** What one workload asks of a route. */
export interface Share {
  /** How much of each Service's requests goes to its canary Service: a whole number from 0 to 100. */
  percent: number;
  /** The name of each canary Service, by that of the Service which it stands beside. Their ports are the same. */
  canaries: Record<string, string>;
  /** Requests with exactly this header go to the canary Services at any share. */
  header?: { name: string; value: string };
}

/** A kind of object whose `spec` shares out requests by weight. Both functions are pure, and get a copy of the route. */
export interface RouterPlugin<Spec = unknown> extends StoredRouter {
  /** Without this, `--route-header` is refused. */
  takesHeader?: boolean;
  /** The Services of the route's own namespace that it sends requests to. */
  services(route: AnyObject & { spec: Spec }): string[];
  /** The `spec` that gives this share, from the route as it is without that share. */
  divert(route: AnyObject & { spec: Spec }, share: Share): Spec;
}

export function defineRouter<Spec>(router: RouterPlugin<Spec>): RouterPlugin<Spec> {
  return router;
}
