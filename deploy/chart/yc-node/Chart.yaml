apiVersion: v2
name: yc-node
description: Initializes the Nodes of a cluster on Yandex Cloud, and deletes those whose VMs are gone
type: application
version: 0.1.0
appVersion: dev
