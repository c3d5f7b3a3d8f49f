# yaml-language-server: $schema=../../rollout.schema.json
filename: .
target: web
canary:
  weight: 50
