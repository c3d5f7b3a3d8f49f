/** All that a strategy or a gate is written against. */
export { z } from 'zod';
export { checks, defineGate, type Finding, type Gate, list, type Outset, pass, type Trial } from './gates/gate.js';
export { fail } from './member/turn.js';
export { amount, count, duration, flag, percent, risingPercents } from './plan/options.js';
export { HEADER_NEEDS_ROUTE, route, routeHeader, via } from './plan/routing.js';
export { drain } from './plan/settings.js';
export { commit, type Plan, pause, replace, routed, shift, stage, verify } from './plan/steps.js';
export { defineStrategy, type Strategy } from './plan/strategy.js';
