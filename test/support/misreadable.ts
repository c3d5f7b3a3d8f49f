/** Texts that some YAML parser takes for something else, or for the end of a document, unless they are quoted. */
export const MISREADABLE = [
  ...'y N yes Off null ~ true 010 0o14 0x1F 0b11 1_000 1e3 1. .5 +1 .inf .NaN 1:30 2026-01-01 << = - --- ... *a &a !a #a'.split(
    ' ',
  ),
  ...['', ' a ', 'a: b', 'a\n---\nb', 'a\r\n', '\t', '\0\u007f\u0085\u2028\ufeff\uffff', '🚀'],
];
