import { commit, defineStrategy, replace, verify, z } from '../src/plugin.js';

/** Never runs two versions at once, at the price of an outage between them. */
export const recreate = defineStrategy({
  name: 'recreate',
  summary: 'Stop all pods, then start the new ones',
  examples: { 'recreate web --image shop/web:2': 'checks that the image can be pulled before any pod stops' },
  options: z.object({}),
  plan: () => [replace('recreate'), verify(), commit()],
});
