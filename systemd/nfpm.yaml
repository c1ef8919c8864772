# The deb and rpm recipe. packages.mk runs nfpm from the repository's root and sets the PACKAGE_ variables.
name: yc-node
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: admin
maintainer: ${PACKAGE_MAINTAINER}
license: Apache-2.0
description: |-
  Kubernetes Node lifecycle for Yandex Cloud VMs
  yc-node-agent initializes its VM's Node and keeps its addresses current.
  yc-node-pruner deletes the Nodes whose VMs are gone.
  yc-node-controller is optional, and alone makes changes in the cloud.
depends: [systemd, ca-certificates, bash]
suggests: [openssl]

contents:
  - src: ${PACKAGE_BINARIES}/yc-node-agent
    dst: /usr/bin/yc-node-agent
    expand: true
    file_info: &program {mode: 0755}
  - src: ${PACKAGE_BINARIES}/yc-node-pruner
    dst: /usr/bin/yc-node-pruner
    expand: true
    file_info: *program
  - src: ${PACKAGE_BINARIES}/yc-node-controller
    dst: /usr/bin/yc-node-controller
    expand: true
    file_info: *program
  - src: systemd/yc-node-kubeconfig
    dst: /usr/bin/yc-node-kubeconfig
    file_info: *program

  - src: systemd/yc-node-agent.service
    dst: /usr/lib/systemd/system/yc-node-agent.service
    file_info: &public {mode: 0644}
  - src: systemd/yc-node-pruner.service
    dst: /usr/lib/systemd/system/yc-node-pruner.service
    file_info: *public
  - src: systemd/yc-node-controller.service
    dst: /usr/lib/systemd/system/yc-node-controller.service
    file_info: *public
  - src: systemd/sysusers.conf
    dst: /usr/lib/sysusers.d/yc-node.conf
    file_info: *public
  - src: systemd/tmpfiles.conf
    dst: /usr/lib/tmpfiles.d/yc-node.conf
    file_info: *public

  - dst: /etc/yc-node
    type: dir
    file_info: {mode: 0755}
  - src: systemd/agent.yaml
    dst: /etc/yc-node/agent.yaml
    type: config|noreplace
    file_info: *public
  # Only systemd reads the environment files, and an operator may put a token or a proxy's password in one.
  - src: systemd/agent.env
    dst: /etc/yc-node/agent.env
    type: config|noreplace
    file_info: &private {mode: 0600}
  - src: systemd/pruner.env
    dst: /etc/yc-node/pruner.env
    type: config|noreplace
    file_info: *private
  - src: systemd/controller.env
    dst: /etc/yc-node/controller.env
    type: config|noreplace
    file_info: *private

  - dst: /usr/share/doc/yc-node
    type: dir
    file_info: {mode: 0755}
  - src: docs/install-systemd.md
    dst: /usr/share/doc/yc-node/install-systemd.md
    file_info: *public
  - src: LICENSE
    dst: /usr/share/doc/yc-node/copyright
    file_info: *public

scripts:
  postinstall: systemd/scripts/postinstall.sh
  preremove: systemd/scripts/preremove.sh
  postremove: systemd/scripts/postremove.sh
