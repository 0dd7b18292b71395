# Two hosts, or more, that serve one PostgreSQL database. Each runs with this file and a data
# directory of its own:
#
#   bulkhead serve --config examples/two-hosts-on-postgres.yaml --data-dir ./a --listen 127.0.0.1:6443
#   mkdir -p -m 0700 b b/pki && cp -p a/pki/cluster.key b/pki/
#   bulkhead serve --config examples/two-hosts-on-postgres.yaml --data-dir ./b --listen 127.0.0.1:6444
#
# With the cluster key, the second host takes the CA and the other keys from the database.
plugins:
  storage:
    use: storage-postgres
    config:
      # One line: postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=verify-full
      dsnFile: /etc/bulkhead/postgres.dsn
