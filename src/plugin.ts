/** All that a strategy, a gate or a router is written against. */
export { z } from 'zod';
export {
  type BeforeContext,
  type BeforeContext as Outset,
  checks,
  defineGate,
  type Finding,
  type Gate,
  list,
  pass,
  type VerifyContext,
  type VerifyContext as Trial,
} from './gates/gate.js';
export { amount, canarySteps, count, duration, flag, percent, risingPercents } from './model/options.js';
export { fail } from './model/reconcile-context.js';
export { defineRouter, type RouterPlugin } from './model/router-plugin.js';
export { drain } from './model/settings.js';
export { commit, type Plan, pause, replace, routed, shift, stage, verify } from './model/steps.js';
export { defineStrategy, type Strategy } from './model/strategy.js';
export { HEADER_NEEDS_ROUTE, route, routeHeader, trustRoute, via } from './routers/options.js';
