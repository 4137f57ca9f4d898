apiVersion: v2
name: corelane
description: A function runtime that keeps short calls fast when a burst overloads a node
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [functions, serverless, scheduling]
