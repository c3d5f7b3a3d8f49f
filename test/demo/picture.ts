// Takes the README's picture: the live view of a real canary, captured in tmux and drawn as SVG.
import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import pRetry from 'p-retry';
import { connectCluster, startCluster } from '../cluster/index.js';
import { run } from '../cluster/run.js';
import { openTerminal, rolloutLine } from '../support/terminal.js';

const LINE = 'canary web --image lab/web:v2 --steps 10,30 --check-http / --compare';
const CELL = { width: 8.4, height: 19 };
const COLOURS = { 31: '#ff7b72', 32: '#56d364', 33: '#e3b341', 36: '#58c4dc' };

function svgOf(screen: string) {
  const lines = screen.split('\n');
  let look = {};
  const rows = lines.flatMap((line, row) => {
    let column = 0;
    return line.split('\x1b').flatMap((part, index) => {
      const [, codes, text] = index === 0 ? ['', '', part] : /^\[([\d;]*)m(.*)/.exec(part);
      for (const code of codes.split(';').filter((code) => code && code < 40))
        look = code === '0' ? {} : { ...look, [code < 30 ? 'weight' : 'colour']: code };
      const [x, length] = [column, [...text].length];
      column += length;
      const fill = COLOURS[look.colour] ?? (look.weight === '2' ? '#8b949e' : '#e6edf3');
      const place = `x="${(16 + x * CELL.width).toFixed(1)}" y="${28 + row * CELL.height}" textLength="${(length * CELL.width).toFixed(1)}"`;
      const words = text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
      return text.trim()
        ? `<text ${place} fill="${fill}"${look.weight === '1' ? ' font-weight="bold"' : ''}>${words}</text>`
        : [];
    });
  });
  const size = `width="${32 + 80 * CELL.width}" height="${28 + lines.length * CELL.height}"`;
  const font = 'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14" xml:space="preserve"';
  const background = `<title>The live view of a canary</title><rect ${size} rx="8" fill="#0d1117"/>`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} ${font}>\n${background}\n${rows.join('\n')}\n</svg>\n`;
}

const { handle, stop } = await startCluster();
const { env } = connectCluster(handle);
const namespace = `shop-${randomUUID().slice(0, 4)}`;
let terminal: Awaited<ReturnType<typeof openTerminal>> | undefined;
try {
  await run(['helm', 'install', 'web', 'charts/demo', '-n', namespace, '--create-namespace', '--wait'], env);
  terminal = await openTerminal(rolloutLine(LINE, namespace), env);
  const capture = async () => {
    const screen = await terminal.screen({ colours: true });
    if (!/ 30%.*7 Ready(?!,).*not worse/s.test(screen)) throw new Error(`not yet at the second step:\n${screen}`);
    return screen;
  };
  const screen = await pRetry(capture, { retries: 200, factor: 1 });
  await writeFile('docs/live-view.svg', svgOf(`$ rollout ${LINE}\n${screen}`));
} finally {
  await terminal?.press('C-c');
  await terminal?.close();
  await run(['kubectl', 'delete', 'namespace', namespace, '--wait=false'], env);
  await stop();
}
