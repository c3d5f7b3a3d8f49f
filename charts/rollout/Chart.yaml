apiVersion: v2
name: rollout
description: A service account with the least rights that rollout needs
version: 0.1.0
