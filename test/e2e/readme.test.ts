import { cp, mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cluster, test } from '../support/app.js';
import { asList, webDeployment, webService } from '../support/manifests.js';
import { routesIn } from '../support/routes.js';
import { ROOT, startScript, userOf } from '../support/shell.js';

const blocks = (await readFile(join(ROOT, 'README.md'), 'utf8'))
  .match(/```sh\n[\s\S]*?```/g)
  .map((block) => block.match(/^(helm .*\| )?rollout .*/gm))
  .filter(Boolean);

const withoutWaits = (line) =>
  line
    .replace(/--interval \w+/, '--interval 0')
    .replaceAll(/(?<=\d):\d+[mh]\b/g, ':0')
    .replace(/^rollout watch /, 'rollout watch --once ');

test.for(blocks.map((lines) => [lines[0], lines]))(
  "the README's commands work, from `%s` on",
  async ([, lines], { app, expect, onTestFinished }) => {
    const user = await userOf(app, cluster.env, onTestFinished);
    const tags = lines.join().match(/shop\/web:\d+/g) ?? [];
    await Promise.all([app.deploy(), ...tags.map((image) => cluster.publishImage(image))]);
    const routes = routesIn(app, expect);
    if (lines.join().includes('--route')) await routes.apply(routes.manifest());
    await writeFile(
      join(user.cwd, 'rollout.yaml'),
      '{ settle: 0, drain: 0, hold: 0, compare-margin: 20%, compare-window: 300ms }',
    );
    await mkdir(join(user.cwd, 'k8s'));
    await writeFile(join(user.cwd, 'k8s/web.json'), asList([webDeployment({ image: 'lab/web:v2' }), webService()]));
    await cp(join(user.cwd, 'k8s'), join(user.cwd, 'overlays/prod'), { recursive: true });
    await writeFile(join(user.cwd, 'overlays/prod/kustomization.yaml'), 'resources: [web.json]');
    // The first release of an app has no revision to go back to.
    if (lines.join().includes('undo --app')) await app.release('rolling --app shop', [webDeployment(), webService()]);
    await cp(join(ROOT, 'charts/demo'), join(user.cwd, 'chart'), { recursive: true });
    await writeFile(join(user.cwd, 'chart/values.yaml'), '{ replicas: 1, image: { repository: lab/web, tag: v3 } }');

    for (const line of lines) {
      const { code, stderr } = await startScript(withoutWaits(line), user).ended;
      expect(code, `${line}\n${stderr}`).toBe(line.includes('# exit 1') ? 1 : 0);
    }
  },
);
