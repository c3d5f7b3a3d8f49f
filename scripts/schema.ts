// Writes the JSON Schema of rollout.yaml from the commands' flags.
import { writeFileSync } from 'node:fs';
import { catalogOf } from '../src/cli/catalog.js';
import { defineProgram } from '../src/cli/program.js';
import { jsonSchemaOf } from '../src/config/json-schema.js';

writeFileSync('rollout.schema.json', `${JSON.stringify(jsonSchemaOf(catalogOf(defineProgram())), null, 2)}\n`);
