/** The package's exports. */
export { blueGreen } from '../strategies/blue-green.js';
export { canary } from '../strategies/canary.js';
export { recreate } from '../strategies/recreate.js';
export { rolling } from '../strategies/rolling.js';
export {
  abort,
  type Options,
  promote,
  type ReleaseOptions,
  type RunOptions,
  release,
  resume,
  status,
} from './library.js';
export * from './plugin.js';
export type { ReleaseEvent } from './release/events.js';
export type { Result } from './release/result.js';
export type { Status } from './release/status.js';
