import { isMap, isScalar, isSeq, type ParsedNode } from 'yaml';
import { resolvePlain } from '../yaml/scalars.js';
import { parseDocument, withPlainLineEnds, YamlFault } from '../yaml/syntax.js';
import type { FieldPath } from './manifest.js';
import { type Expansion, type Remark, ValueBuilder } from './yaml-values.js';

export const MOST_FAULTS = 100;

/** Each text is `FILE:LINE: cause`. */
interface Content {
  value: unknown;
  faults: string[];
  /** The keys that are given twice. */
  repeats: string[];
  /** Those of them that lose a value by it. */
  warnings: string[];
}

/** One document of a file. It keeps its text and not its tree, which is some fifty times as large. */
export class YamlDocument {
  private cachedTree?: WeakRef<ParsedNode>;

  constructor(
    private readonly file: string,
    readonly text: string,
    private readonly firstLine: number,
  ) {}

  /** `FILE:LINE` of its first line. */
  get start(): string {
    return this.placeAt(0);
  }

  /** The value as kubectl reads it, which is null for an empty document and of no use if there are faults. */
  read(expansion: Expansion = { bytes: 0 }): Content {
    const builder = new ValueBuilder(expansion);
    let value: unknown = null;
    try {
      value = builder.build(this.parse());
    } catch (error) {
      if (!(error instanceof YamlFault)) throw error;
      builder.faults.push(error);
    }
    const placed = (all: Remark[]): string[] =>
      all.slice(0, MOST_FAULTS).map(({ offset, message }) => `${this.placeAt(offset)}: ${message}`);
    const overrides = builder.repeats.filter(({ differs }) => differs);
    return {
      value,
      faults: placed(builder.faults),
      repeats: placed(builder.repeats),
      warnings: placed(overrides).map((text) => `${text} with different values; the last one is used`),
    };
  }

  /** `FILE:LINE` of a field, or of its nearest ancestor that is written. */
  place(path: FieldPath = []): string {
    let node = this.cachedTree?.deref() ?? this.parse();
    if (node) this.cachedTree = new WeakRef(node);
    let offset = node?.range[0] ?? 0;
    for (const step of path) {
      const child = childOf(node, step);
      if (!child) break;
      ({ node, offset } = child);
    }
    return this.placeAt(offset);
  }

  private parse(): ParsedNode | null {
    return parseDocument(this.text)?.contents ?? null;
  }

  private placeAt(offset: number): string {
    return `${this.file}:${this.firstLine + countLineEnds(this.text.slice(0, Math.min(offset, this.text.length - 1)))}`;
  }
}

/** Splits as kubectl does, before parsing: at each line of `---`, and between the objects of a JSON stream. */
export function* splitDocuments(file: string, content: string): Generator<YamlDocument> {
  const text = withPlainLineEnds(content).replace(/(?<=^|\n)---[^\S\n]*(?:#[^\n]*)?(?=\n)/g, '---');
  const boundary = /^\s*\{\s*"/.test(text) ? /\n(?=---\s)|\}\s*(?=\{\s*"\w)/g : /\n(?=---\s)/g;
  let start = 0;
  let line = 1;
  while (start < text.length) {
    const end = boundary.test(text) ? boundary.lastIndex : text.length;
    const part = text.slice(start, end);
    if (/^(?!---$|%YAML )[ \t]*[^\s#]/m.test(part)) yield new YamlDocument(file, part, line);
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
