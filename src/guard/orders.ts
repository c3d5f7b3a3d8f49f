import type { Address } from '../kube/kinds.js';

/** Where the guard's pod finds its Secret, and the key that holds the orders. */
export const ORDERS_FOLDER = '/guard/orders';
export const ORDERS_KEY = 'orders.json';

/** What a guard must know beside the record. It is the version that wrote them, so they have no format to keep. */
export interface GuardOrders {
  /** Of its Job, and of all that belongs to that. */
  name: string;
  namespace: string;
  /** The user's name for the cluster, for notifications. */
  context: string;
  release: { id: string; key: string };
  /** The run that hands the release over. */
  startedBy: string;
  /** The release's workloads and objects, which outlast the record. */
  objects: Address[];
  /** The namespaces in which it has further Roles to delete. An empty name stands for the whole cluster. */
  elsewhere: string[];
  everyMs: number;
  /** The settings of a run, and the gates' options that the record leaves out. */
  options: Record<string, unknown>;
  /** The gates' credentials. */
  environment: Record<string, string>;
  notify: string[];
}
