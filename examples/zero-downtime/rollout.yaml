# yaml-language-server: $schema=../../rollout.schema.json
filename: .
target: web
rolling:
  drain: 5s
