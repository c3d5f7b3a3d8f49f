import { writeFileSync } from 'node:fs';
import { reference, schema } from './reference.js';

writeFileSync('rollout.schema.json', schema());
writeFileSync('docs/reference.md', reference());
