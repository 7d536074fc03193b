apiVersion: v2
name: fuseone
description: A policy Gate and sealed audit trail for AI agents
type: application
version: 1.1.0
appVersion: "1.1.0"
kubeVersion: ">=1.27.0-0"
