#!/bin/sh
# Packs the built host and plugins: dist.sh FOLDER PLUGIN... Run it in the checkout's top folder.
set -eu

mkdir -p "$1"
folder=$(cd "$1" && pwd)
shift
release=$(sed -n 's/^const Release = "\(.*\)"$/\1/p' sdk/proto/bulkhead/v1/lifecycle_launch.go)
name=bulkhead-$release-$(go env GOOS)-$(go env GOARCH)

stage=$(mktemp -d "$folder/.stage-XXXXXX")
trap 'rm -rf "$stage"' EXIT
install -d -m 0755 "$stage/$name" "$stage/$name/bin"
install -m 0755 bin/bulkhead "$stage/$name/bin"
for plugin; do
  install -m 0755 "bin/bulkhead-$plugin" "$stage/$name/bin"
done
install -m 0644 packaging/bulkhead.service packaging/README.md "$stage/$name"
install -m 0644 config.yaml "$stage/$name/defaults.yaml"
umask 022
packaging/config.sh "$@" >"$stage/$name/config.yaml"
{
  cat "$stage/$name/config.yaml"
  echo "# As in bulkhead.service, so that every command given this file acts on the service's data."
  echo "dataDir: /var/lib/bulkhead"
} >"$stage/$name/service.yaml"

cd "$stage/$name"
sha256sum bin/* bulkhead.service config.yaml defaults.yaml README.md service.yaml >SHA256SUMS
cd ..
tar --owner=0 --group=0 --numeric-owner --sort=name -I "gzip -n -${GZIP_LEVEL:-6}" -cf "$name.tar.gz" "$name"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
mv "$name.tar.gz" "$name.tar.gz.sha256" "$folder"
echo "$folder/$name.tar.gz"
