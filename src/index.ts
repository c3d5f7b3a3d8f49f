/** The package's exports. */
export { blueGreen } from '../strategies/blue-green.js';
export { canary } from '../strategies/canary.js';
export { recreate } from '../strategies/recreate.js';
export { rolling } from '../strategies/rolling.js';
export {
  abort,
  type Options,
  pauseRelease,
  promote,
  type ReleaseOptions,
  type RunOptions,
  release,
  resume,
  status,
  watch,
} from './commands/library.js';
export type { Status } from './commands/status.js';
export type { ReleaseEvent } from './model/events.js';
export type { Result } from './model/result.js';
export * from './plugin.js';
