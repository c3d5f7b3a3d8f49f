import type { Strategy } from '../src/plugin.js';
import { blueGreen } from './blue-green.js';
import { canary } from './canary.js';
import { recreate } from './recreate.js';
import { rolling } from './rolling.js';

export const strategies: Strategy[] = [rolling, recreate, canary, blueGreen];
