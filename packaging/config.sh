#!/bin/sh
# Prints a config that runs with only the plugins named as arguments. Run it in the checkout's top folder.
set -eu

fail() {
  echo "PLUGINS: $*" >&2
  exit 1
}

plugins=" $* "
included() { case $plugins in *" $1 "*) ;; *) return 1 ;; esac; }

for plugin; do
  [ -f "plugins/$plugin/main.go" ] ||
    fail "there is no plugin $plugin; choose from" $(ls plugins/*/main.go | cut -d/ -f2)
done

storage=
for plugin in storage-etcd storage-sqlite storage-postgres "$@"; do
  case $plugin in storage-*) included "$plugin" && storage=$plugin && break ;; esac
done
[ -n "$storage" ] || fail "a server needs a storage plugin, such as storage-etcd or storage-sqlite"

cat <<END
# Settings for this build's plugins: $*.
# All others are at their defaults, which defaults.yaml lists and explains.
listen: 127.0.0.1:6443
plugins:
  storage:
    use: $storage
END
if [ "$storage" = storage-postgres ]; then
  echo "    # The file holds the connection string."
  echo "    config: {dsnFile: /etc/bulkhead/postgres.dsn}"
fi

# Each other default plugin, as "KEY USE".
awk '/^[^ #]/ { inside = ($1 == "plugins:") }
  inside && /^  [^ #]/ { key = $1 }
  inside && /^    use:/ && key != "storage:" { print key, $2 }' config.yaml |
  while read -r key use; do
    if included "$use"; then echo "  $key {use: $use}"; else echo "  $key {enabled: false}"; fi
  done
