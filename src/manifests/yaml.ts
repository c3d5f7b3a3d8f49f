import { isMap, isScalar, isSeq, type ParsedNode } from 'yaml';
import type { FieldPath } from './manifest.js';
import { resolvePlain } from './yaml-scalars.js';
import { parseTree, YamlFault } from './yaml-syntax.js';
import { type Expansion, ValueBuilder } from './yaml-values.js';

export const MOST_FAULTS = 100;

/** One document of a file. It keeps its text and not its tree, which is some fifty times as large. */
export class YamlDocument {
  private cachedTree?: WeakRef<ParsedNode>;

  constructor(
    private readonly file: string,
    private readonly text: string,
    private readonly firstLine: number,
  ) {}

  /** `FILE:LINE` of its first line. */
  get start(): string {
    return this.placeAt(0);
  }

  /** The value as kubectl reads it, which is null for an empty document and of no use if there are faults. */
  read(expansion: Expansion = { bytes: 0 }): { value: unknown; faults: string[] } {
    const builder = new ValueBuilder(expansion);
    let value: unknown = null;
    try {
      value = builder.build(parseTree(this.text));
    } catch (error) {
      if (!(error instanceof YamlFault)) throw error;
      builder.faults.push(error);
    }
    const faults = builder.faults.slice(0, MOST_FAULTS);
    return { value, faults: faults.map(({ offset, message }) => `${this.placeAt(offset)}: ${message}`) };
  }

  /** `FILE:LINE` of a field, or of its nearest ancestor that is written. */
  place(path: FieldPath = []): string {
    let node = this.cachedTree?.deref() ?? parseTree(this.text);
    if (node) this.cachedTree = new WeakRef(node);
    let offset = node?.range[0] ?? 0;
    for (const step of path) {
      const child = childOf(node, step);
      if (!child) break;
      ({ node, offset } = child);
    }
    return this.placeAt(offset);
  }

  private placeAt(offset: number): string {
    return `${this.file}:${this.firstLine + countLineEnds(this.text.slice(0, Math.min(offset, this.text.length - 1)))}`;
  }
}

/** Splits as kubectl does, before parsing: at each line of `---`, and between the objects of a JSON stream. */
export function* splitDocuments(file: string, content: string): Generator<YamlDocument> {
  // Files that were joined with `cat` keep a byte-order mark each.
  const text = content.replace(/\r\n?/g, '\n').replaceAll('\n\uFEFF', '\n');
  const boundary = /^\s*\{/.test(text) ? /\n(?=---(?:\s|$))|\}\s*(?=\{\s*")(?<=\n[ \t]*)/g : /\n(?=---(?:\s|$))/g;
  let start = 0;
  let line = 1;
  while (start < text.length) {
    const end = boundary.test(text) ? boundary.lastIndex : text.length;
    const part = text.slice(start, end);
    if (/^(?!---[ \t]*(?:#|$)|%YAML )[ \t]*[^\s#]/m.test(part)) yield new YamlDocument(file, part, line);
    line += countLineEnds(part);
    start = end;
  }
}

function childOf(parent: ParsedNode | null, step: string | number): { node: ParsedNode | null; offset: number } | null {
  if (isSeq(parent)) {
    const node = parent.items[Number(step)];
    return node ? { node, offset: node.range[0] } : null;
  }
  if (!isMap(parent)) return null;
  const pair = parent.items.find(
    ({ key }) => isScalar(key) && [key.source, String(resolvePlain(key.source))].includes(String(step)),
  );
  return pair ? { node: pair.value, offset: pair.key.range[0] } : null;
}

function countLineEnds(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++;
  return count;
}
