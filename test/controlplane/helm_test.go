package controlplane

import "testing"

// releaseChart takes testdata/chart through its life. Each hook is a Job, which Helm waits for.
func releaseChart(t *testing.T, c cluster) {
	released := func(version, hooks string) {
		t.Helper()
		c.awaitDeployed(t, "web:"+version)
		match(t, c.run(t, "kubectl get widget shop -o jsonpath={.spec.version}"), "^"+version+"$")
		match(t, c.run(t, "kubectl get jobs --field-selector=status.successful=1 -o jsonpath={.items[*].metadata.name}"), "^"+hooks+"$")
	}
	c.run(t, "helm install shop testdata/chart --wait")
	released("1", "post-install")
	c.run(t, "helm upgrade shop testdata/chart --wait --set version=2")
	released("2", "post-install pre-upgrade")
	c.run(t, "helm rollback shop 1 --wait")
	released("1", "post-install post-rollback pre-upgrade")
	match(t, c.run(t, "helm history shop"), `\n1\s.*superseded.*\n2\s.*superseded.*\n3\s.*deployed.*Rollback to 1`)

	c.run(t, "helm uninstall shop --wait --cascade=foreground")
	match(t, c.run(t, "kubectl get job pre-delete -o jsonpath={.status.succeeded}"), `^1$`)
	match(t, c.run(t, "kubectl get deployments,replicasets,services,widgets,secrets -o name"), `^$`)
}

func (c cluster) awaitDeployed(t *testing.T, image string) {
	t.Helper()
	c.run(t, "kubectl rollout status deployment shop")
	match(t, c.run(t, "kubectl get pods -l app=shop -o jsonpath={.items[*].spec.containers[0].image}"), image)
}
