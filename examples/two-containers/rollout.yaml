# yaml-language-server: $schema=../../rollout.schema.json
target: web
