import { test } from './app.js';

test.for([
  ['rolling web', true],
  ['blue-green web --hold 0 --drain 0', true],
  ['blue-green web --hold 0 --drain 3s', false],
])("the model's clients tell whether `%s` loses requests", async ([command, loses], { app, expect }) => {
  await app.deploy();
  const traffic = await app.traffic();

  await app.rollout(`${command} --image lab/web:v2 --settle 0`);
  await app.sleep(2000);

  const { errors, versions } = await traffic.stop();
  expect(Object.keys(errors).length > 0).toBe(loses);
  expect(Object.keys(versions)).toEqual(['v1', 'v2']);
});
