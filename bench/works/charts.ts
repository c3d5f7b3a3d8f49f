import type { Figure } from '../figure.js';
import { inTurn, pick } from '../measure.js';
import type { Bench } from '../stage.js';

const CHART = 'charts/demo';

export async function chartRelease({ runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  const nextTag = () => `--set image.tag=${stage.nextImage().split(':')[1]}`;
  const byHelm = () => stage.calmAfter(stage.peer(`helm upgrade --install web ${CHART} ${nextTag()} --wait`));
  const release = (flags: string, code = 0) =>
    stage.calmAfter(stage.rollout(`rolling --app web --chart ${CHART} ${flags}`, { code }));
  // Nobody is to pay for the first pull of an image.
  await inTurn(3, { byHelm });
  const { helm, good } = await inTurn(2 * runs, { helm: byHelm, good: () => release(`${nextTag()} --settle 0`) });
  const { rendering, bad } = await inTurn(runs, {
    rendering: () => stage.peer(`helm upgrade web ${CHART} --set image.tag=typo --dry-run=server -o json`),
    bad: () => release('--set image.tag=typo', 1),
  });
  if (bad.some(({ result }) => result.reason !== 'ImagePullFailed' || !result.restored))
    throw new Error('a missing tag was not named and rolled back');
  return [
    {
      name: 'Chart, 10 replicas',
      unit: 's',
      values: pick(good, 'seconds'),
      beside: { name: '`helm upgrade --wait`', values: pick(helm, 'seconds') },
      goal: { times: 1.1 },
    },
    {
      name: 'Chart with a missing tag',
      unit: 's',
      values: pick(bad, 'seconds'),
      beside: { name: 'Rendering it', values: pick(rendering, 'seconds') },
      goal: { times: 1, plus: 3 },
    },
  ];
}
