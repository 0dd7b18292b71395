# Two hosts, or more, that serve one PostgreSQL database. Each runs with this file and a data
# directory of its own:
#
#   bulkhead serve --config examples/two-hosts-on-postgres.yaml --data-dir ./a --listen 127.0.0.1:6443
#   bulkhead serve --config examples/two-hosts-on-postgres.yaml --data-dir ./b --listen 127.0.0.1:6444
#
# The hosts share the cluster's CA, and each writes an admin.kubeconfig. The signing key below admits
# a further host. Without that setting, or once the cluster key has been rotated, copy a/pki/cluster.key
# to b/pki/ before b's first start.
plugins:
  storage:
    use: storage-postgres
    config:
      # One line: postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=verify-full
      dsnFile: /etc/bulkhead/postgres.dsn

authentication:
  serviceAccounts:
    # The same key on each, so that one accepts the tokens of another:
    # openssl genrsa -out service-account.key 2048
    signingKeyFile: /etc/bulkhead/service-account.key
