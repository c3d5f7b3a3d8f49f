import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cluster, test } from '../support/app.js';
import { asList, webDeployment, webService } from '../support/manifests.js';
import { ROOT, startScript, userOf } from '../support/shell.js';

test.for(['README.md', 'docs/getting-started.md'])(
  'the commands of %s work, in their order',
  async (page, { app, expect, onTestFinished }) => {
    const lines = (await readFile(join(ROOT, page), 'utf8')).match(/^rollout .*/gm);
    const [user] = await Promise.all([
      userOf(app, cluster.env, onTestFinished),
      app.deploy(),
      cluster.publishImage('shop/web:2'),
    ]);
    await writeFile(join(user.cwd, 'rollout.yaml'), '{ settle: 0, drain: 0, hold: 0 }');
    await mkdir(join(user.cwd, 'k8s'));
    await writeFile(join(user.cwd, 'k8s/web.json'), asList([webDeployment({ image: 'lab/web:v2' }), webService()]));

    expect(lines.length).toBeGreaterThan(3);
    for (const line of lines) {
      const { code, stderr } = await startScript(line, user).ended;
      expect(code, `${line}\n${stderr}`).toBe(line.includes('# exit 1') ? 1 : 0);
    }
  },
);
