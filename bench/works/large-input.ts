import type { Figure } from '../figure.js';
import { inTurn, pick } from '../measure.js';
import type { Bench } from '../stage.js';

const VALUE_BYTES = 400_000;

/** Each value is one long line in double quotes, as generators write a dashboard. */
function configMaps(megabytes: number, version: number): string {
  const textOf = (seed: string) => {
    let text = '';
    for (let line = 0; text.length < VALUE_BYTES - 300; line++)
      text += `{\\"panel\\": \\"${seed}-${line}\\", \\"width\\": ${(line * 7919) % 1009}}\\n`;
    return text;
  };
  const documents = Array.from(
    { length: Math.round((megabytes * 1e6) / VALUE_BYTES) },
    (_, at) =>
      `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: large-${at}\ndata:\n  text: "${textOf(`${version}-${at}`)}"\n`,
  );
  return documents.join('---\n');
}

export async function largeManifests({ cluster, runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  async function release(megabytes: number, changes = false) {
    const send = (version: number) => stage.rollout('rolling -f -', { input: configMaps(megabytes, version) });
    const created = await send(1);
    const changed = changes ? await send(2) : undefined;
    await cluster.api('DELETE', stage.path('configmaps'));
    return { ...created, changed };
  }
  const { small, middling, large } = await inTurn(runs, {
    small: () => release(6.4),
    middling: () => release(18, true),
    large: () => release(64),
  });
  const memory = (name: string, results: object[], most: number): Figure => ({
    name: `Peak memory, ${name}`,
    unit: 'MB',
    values: pick(results, 'megabytes'),
    goal: { plus: most, isCeiling: true },
  });
  return [
    memory('18 MB of new ConfigMaps', middling, 300),
    memory(
      '18 MB of changed ConfigMaps',
      middling.map(({ changed }) => changed),
      300,
    ),
    memory('64 MB of new ConfigMaps', large, 1000),
    {
      name: '64 MB of new ConfigMaps',
      unit: 's',
      values: pick(large, 'seconds'),
      beside: { name: '6.4 MB', values: pick(small, 'seconds') },
      goal: { times: 10 },
    },
  ];
}
