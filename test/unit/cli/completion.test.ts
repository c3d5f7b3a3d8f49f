import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'vitest';
import { succeeds } from '../../cluster/run.js';
import { BIN } from '../../support/command.js';
import { temporaryFolder } from '../../support/roles.js';
import { openTerminal } from '../../support/terminal.js';

const SHELLS = {
  bash: [['bash', '--norc'], 'source <(rollout completion bash)'],
  zsh: [['zsh', '-f'], 'autoload compinit; compinit -uD; source <(rollout completion zsh)'],
  fish: [['fish', '--no-config'], 'set fish_autosuggestion_enabled 0; rollout completion fish | source'],
};

test.for(Object.entries(SHELLS))(
  '%s completes commands, flags, choices and paths',
  { timeout: 120_000 },
  async ([shell, [program, setUp]], { expect, onTestFinished, skip }) => {
    skip(!(await succeeds(['sh', '-c', `command -v tmux && command -v ${shell}`])), `needs tmux and ${shell}`);
    const folder = await temporaryFolder(onTestFinished);
    await mkdir(join(folder, 'bin'));
    await symlink(BIN, join(folder, 'bin/rollout'));
    await writeFile(join(folder, 'manifests.yaml'), '');
    const terminal = await openTerminal(program, { PATH: `${folder}/bin:${process.env.PATH}`, HOME: folder }, folder);
    onTestFinished(terminal.close);
    const shows = (text: string) =>
      expect
        .poll(async () => (await terminal.screen()).replace(/\s+/g, ''), { timeout: 60_000 })
        .toContain(text.replaceAll(' ', ''));

    await terminal.press(`${setUp}; expr 6 '*' 7 + 1000`, 'Enter');
    await shows('1042');
    let line = '';
    for (const [typed, completed] of [
      ['rollout blu', 'rollout blue-green'],
      ['--no-sw', '--no-switch'],
      ['-o j', '-o json'],
      ['-f man', '-f manifests.yaml'],
    ]) {
      await terminal.press('-l', '--', `${typed}\t`);
      line += completed;
      await shows(line);
    }
    // A shell writes its history as it ends, which must not happen while its home is being deleted.
    await terminal.press('C-u', 'exit 7', 'Enter');
    await expect.poll(terminal.screen, { timeout: 60_000 }).toMatch(/^exit 7$/m);
  },
);
