import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../cluster/run.js';
import { cluster } from '../support/app.js';
import { startCommand } from '../support/command.js';

const quoted = (word: string) => (/^[\w./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** Runs the commands of one sequence, and keeps them in a form that can be pasted into a shell. */
export class Shell {
  private readonly startedAt = Date.now();
  private readonly entries: { line: string; output: { stderr: string } }[] = [];

  constructor(
    private readonly namespace: string,
    /** Holds the files that the commands name. */
    private readonly folder: string,
  ) {}

  async save(name: string, items: object[]) {
    const file = join(this.folder, `${name}.yaml`);
    await writeFile(file, items.map((item) => JSON.stringify(item)).join('\n---\n'));
    return file;
  }

  async saveChart(name: string, items: object[]) {
    await mkdir(join(this.folder, name, 'templates'), { recursive: true });
    await this.save(`${name}/Chart`, [{ apiVersion: 'v2', name: 'shop', version: '1.0.0' }]);
    await this.save(`${name}/templates/all`, items);
    return join(this.folder, name);
  }

  /** Runs kubectl or Helm, and resolves to whether it succeeded. */
  async run(...words: [string, ...string[]]) {
    const output = { stderr: '' };
    const entry = this.note([...words, '-n', this.namespace], output);
    try {
      output.stderr = await run([...words, '-n', this.namespace], cluster.env);
      return true;
    } catch (error) {
      output.stderr = error.stderr;
      entry.line += ', failed';
      return false;
    }
  }

  startRollout(words: string[]) {
    const args = [...words, '-n', this.namespace];
    const command = startCommand([...args, '-o', 'json'], cluster.env);
    const entry = this.note(['rollout', ...args], command.output);
    command.ended.then(({ code, signal, json }) => {
      entry.line += ` to ${this.clock()}, ${signal ?? `exit ${code} ${json?.reason}`}`;
    });
    return command;
  }

  comment(text: string) {
    this.entries.push({ line: `# ${text}`, output: { stderr: '' } });
  }

  /** The time since the sequence began. */
  clock = (time = Date.now()) => `${((time - this.startedAt) / 1000).toFixed(1)}s`;

  get transcript() {
    const commands = this.entries.map(({ line }) => line);
    const outputs = this.entries.map(({ line, output }) =>
      `${line}\n${output.stderr.replace(/^(?=.)/gm, '    ')}`.trim(),
    );
    return ['The steps:', ...commands, '', 'What they printed:', ...outputs].join('\n');
  }

  private note(words: string[], output: { stderr: string }) {
    const entry = { line: `${words.map(quoted).join(' ')}  # at ${this.clock()}`, output };
    this.entries.push(entry);
    return entry;
  }
}
