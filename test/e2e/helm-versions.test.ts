// What `npm run test:versions` asks of each Helm. The other tests of charts use flags that only some versions have.
import { NO_WAITS, test } from '../support/app.js';
import { helmUser } from '../support/charts.js';

test('the Helm on the PATH renders an install, an upgrade and a retry, and goes on from them', async ({
  app,
  expect,
}) => {
  const { release, helm, history } = helmUser(app, 4);
  const canary = `canary --weight 50 --reset-then-reuse-values ${NO_WAITS}`;

  await release('rolling --settle 0', { replicas: 1, widget: { size: 1 } });
  await release(canary, { tag: 'v2' });
  expect((await release(canary, { tag: 'v2' })).json.outcome).toBe('unchanged');
  await app.rollout('promote --app shop');
  await helm('rollback shop');

  expect(await history()).toEqual(['1 superseded', '2 superseded', '3 deployed']);
  await app.eventually(() => app.versions()).toEqual({ v1: 1 });
});
