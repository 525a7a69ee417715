# scripts/package runs nfpm on this, in the directory where it has laid out the files.
name: lsf-dispatch
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
arch: ${PACKAGE_ARCH}
platform: linux
section: admin
priority: optional
maintainer: The lsf-dispatch authors
homepage: https://github.com/lsf-dispatch/lsf-dispatch
license: Apache-2.0
description: |
  Dispatcher of Arvados containers and queued tasks to IBM LSF
  It runs each container as one LSF job, keeps both sides in step through
  outages and restarts, and explains every wait. It replaces
  arvados-dispatch-lsf, or serves a queue of its own.
suggests: [sudo]
umask: 0o022
contents:
  # File by file, so that an rpm does not claim the system's directories.
  - {src: usr/bin/*, dst: /usr/bin/}
  - {src: usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: usr/lib/systemd/user/*, dst: /usr/lib/systemd/user/}
  - {src: usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: usr/libexec/lsf-dispatch, dst: /usr/libexec/lsf-dispatch, type: tree}
  - {src: usr/share/lsf-dispatch, dst: /usr/share/lsf-dispatch, type: tree}
  - {src: usr/share/doc/lsf-dispatch, dst: /usr/share/doc/lsf-dispatch, type: tree}
  - {dst: /etc/lsf-dispatch, type: dir}
  - {dst: /etc/cloud-nodes, type: dir}
  - {src: usr/share/lsf-dispatch/examples/environment, dst: /etc/lsf-dispatch/environment, type: config|noreplace}
scripts:
  postinstall: hooks/after-install
  preremove: hooks/before-remove
