import {
  commit,
  defineStrategy,
  drain,
  duration,
  flag,
  HEADER_NEEDS_ROUTE,
  pause,
  route,
  routed,
  routeHeader,
  shift,
  stage,
  trustRoute,
  verify,
  via,
  z,
} from '../src/plugin.js';

/** Starts a full second set of pods, and moves all traffic to it at once. */
export const blueGreen = defineStrategy({
  name: 'blue-green',
  summary: 'Start a full second set of pods, then move all traffic at once',
  examples: {
    'blue-green web --image shop/web:2': 'switches, and keeps the old pods for 30s',
    'blue-green web --image shop/web:2 --no-switch': 'stops with the new pods behind the Service web-preview',
  },
  options: z
    .object({
      hold: flag(duration.prefault('30s'), {
        value: 'duration',
        help: 'how long the old pods stay after the switch, ready to take over again (default: 30s)',
      }),
      switch: flag(z.boolean().default(true), { help: 'stop before the switch, until `promote` or `abort`' }),
      route,
      routeHeader,
      trustRoute,
      drain,
    })
    .refine(({ route, routeHeader }) => route || !routeHeader, HEADER_NEEDS_ROUTE)
    .refine(({ route, trustRoute }) => route || !trustRoute, '--trust-route goes with --route.'),
  plan: (options) => {
    const plan = [
      stage({ preview: !options.switch }),
      verify(),
      ...(options.switch ? [] : [pause()]),
      shift(100),
      verify(options.hold), // Blue still runs, so a failure here is undone by one selector change.
      commit(),
    ];
    return routed(plan, via(options));
  },
});
