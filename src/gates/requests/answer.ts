export const RESPONSE_MS = 10_000;

export interface Answer {
  /** When its last byte came. A connection's end can be a second later, on the way through a port-forward. */
  receivedAt: number;
  /** The connection can take another request. */
  isReusable: boolean;
  /** Absent if it was as expected. */
  fault?: string;
  body?: string;
}
