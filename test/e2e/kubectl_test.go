package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// kubectl is one command line and what it must give.
type kubectl struct {
	// args is split at spaces.
	args  string
	stdin string
	env   []string
	exit  int
	// want is a regular expression for stdout followed by stderr.
	want string
}

func deployment(name string, replicas int, containers ...string) string {
	manifest := fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  replicas: %d
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
`, name, replicas)
	for _, image := range containers {
		container, _, _ := strings.Cut(image, ":")
		manifest += fmt.Sprintf("      - {name: %s, image: %q}\n", container, image)
	}
	return manifest
}

func configMap(name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}", name, data)
}

const showImages = "-o jsonpath={.spec.template.spec.containers[*].image}"

var kubectlSessions = map[string][]kubectl{
	"client-side apply": {
		{args: "apply -f -", stdin: deployment("client", 1, "web:1", "old:1"), want: `^deployment.apps/client created\n$`},
		{args: "apply -f -", stdin: deployment("client", 1, "web:1", "old:1"), want: `^deployment.apps/client unchanged\n$`},
		{args: `patch deployment client -p {"spec":{"template":{"spec":{"containers":[{"name":"side","image":"side:1"}]}}}}`, want: `patched`},
		// The merge key from OpenAPI keeps the container that somebody else added. No warning means no fallback.
		{args: "apply -f -", stdin: deployment("client", 1, "web:2"), want: `^deployment.apps/client configured\n$`},
		{args: "get deployment client " + showImages, want: `^(side:1 web:2|web:2 side:1)$`},
	},
	"server-side apply": {
		{args: "apply --server-side --field-manager=first -f -", stdin: deployment("server", 1, "web:1"), want: `serverside-applied`},
		{args: "apply --server-side --field-manager=second -f -", stdin: deployment("server", 2, "web:1"), exit: 1, want: `conflict with "first": .spec.replicas`},
		{args: "get deployment server -o jsonpath={.spec.replicas}", want: `^1$`},
		{args: "apply --server-side --field-manager=second --force-conflicts -f -", stdin: deployment("server", 2, "web:1"), want: `serverside-applied`},
		{args: "get deployment server -o jsonpath={.spec.replicas}", want: `^2$`},
	},
	"validation": {
		{args: "apply -f -", stdin: deployment("invalid", 1, "web:1") + "  replicaz: 2\n", exit: 1, want: `strict decoding error: unknown field "spec.replicaz"`},
		{args: "apply -f -", stdin: deployment("invalid", -1, "web:1"), exit: 1, want: `spec.replicas: Invalid value: -1`},
		{args: "apply --dry-run=server -f -", stdin: deployment("invalid", 1, "web:1"), want: `created \(server dry run\)`},
		{args: "get deployment invalid", exit: 1, want: `deployments.apps "invalid" not found`},
		{args: "apply --validate=warn -f -", stdin: deployment("invalid", 1, "web:1") + "  replicaz: 2\n", want: `created\nWarning: unknown field "spec.replicaz"`},
	},
	"get and describe": {
		{args: "create namespace shop", want: `created`},
		{args: "create -n shop -f -", stdin: deployment("shown", 3, "web:1"), want: `created`},
		{args: "get -n shop deploy", want: `^NAME +READY +UP-TO-DATE +AVAILABLE +AGE\nshown +0/3 +0 +0 +\w+\n$`},
		{args: "get -n shop all -o name", want: `^deployment.apps/shown\n$`},
		{args: "get namespaces --chunk-size=2 -o name", want: `^namespace/default\nnamespace/kube-node-lease\nnamespace/kube-public\nnamespace/kube-system\nnamespace/shop\n$`},
		{args: "describe -n shop deployment shown", want: `(?s)Replicas: +3 desired.*Image: +web:1.*Events: +<none>`},
		{args: "api-resources --api-group=apps", want: `deployments +deploy +apps/v1 +true +Deployment`},
	},
	"edit, replace and patch": {
		{args: "create -f -", stdin: configMap("changed", "colour: crimson"), want: `created`},
		{args: "edit configmap changed", env: []string{"KUBE_EDITOR=sed -i.before s/crimson/green/"}, want: `^configmap/changed edited\n$`},
		{args: "get configmap changed -o jsonpath={.data}", want: `^{"colour":"green"}$`},
		{args: "replace -f -", stdin: configMap("changed", "size: large"), want: `replaced`},
		{args: "replace -f -", stdin: configMap(`changed, resourceVersion: "1"`, "size: stale"), exit: 1, want: `the object has been modified`},
		{args: `patch configmap changed --type=merge -p {"data":{"merge":"1"}}`, want: `patched\n`},
		{args: `patch configmap changed --type=merge -p {"data":{"merge":"1"}}`, want: `patched \(no change\)`},
		{args: `patch configmap changed --type=json -p [{"op":"add","path":"/data/json","value":"2"}]`, want: `patched\n`},
		{args: "get configmap changed -o jsonpath={.data}", want: `^{"json":"2","merge":"1","size":"large"}$`},
	},
	"scale": {
		{args: "create -f -", stdin: deployment("scaled", 1, "web:1"), want: `created`},
		{args: "scale deployment scaled --replicas=4", want: `scaled\n`},
		{args: "scale deployment scaled --current-replicas=1 --replicas=9", exit: 1, want: `Expected replicas to be 1, was 4`},
		{args: "scale deployment scaled --current-replicas=4 --replicas=5", want: `scaled\n`},
		{args: "get deployment scaled -o jsonpath={.spec.replicas}/{.metadata.generation}", want: `^5/3$`},
	},
	"diff": {
		{args: "apply -f -", stdin: configMap("compared", "colour: red"), want: `created`},
		{args: "diff -f -", stdin: configMap("compared", "colour: red"), want: `^$`},
		{args: "diff -f -", stdin: configMap("compared", "colour: blue"), exit: 1, want: `\n-  colour: red\n\+  colour: blue\n`},
		{args: "get configmap compared -o jsonpath={.data.colour}", want: `^red$`},
	},
	"explain": {
		{args: "explain deployment.spec.strategy.type", want: `(?s)GROUP: +apps.*FIELD: type <string>.*ENUM:\s+Recreate\s+RollingUpdate`},
		{args: "explain pod.spec.containers.image", want: `Container image name`},
		{args: "explain pod.spec.containers.image --output=plaintext-openapiv2", want: `Container image name`},
	},
	"wait and delete": {
		{args: "create -f -", stdin: deployment("awaited", 1, "web:1"), want: `created`},
		{args: "wait deployment awaited --for=condition=Available --timeout=0", exit: 1, want: `condition not met`},
		{args: `patch deployment awaited --subresource=status -p {"status":{"conditions":[{"type":"Available","status":"True"}]}}`, want: `patched`},
		{args: "wait deployment awaited --for=condition=Available", want: `condition met`},
		{args: "delete deployment awaited", want: `"awaited" deleted`},
		{args: "get deployment awaited", exit: 1, want: `NotFound`},

		{args: "create -f -", stdin: configMap("held, finalizers: [example.com/hold]", ""), want: `created`},
		{args: "delete configmap held --wait=false", want: `"held" deleted`},
		{args: "get configmap held -o jsonpath={.metadata.deletionTimestamp}", want: `^\d{4}-`},
		{args: `patch configmap held --type=merge -p {"metadata":{"finalizers":null}}`, want: `patched`},
		{args: "get configmap held", exit: 1, want: `NotFound`},
	},
}

func TestKubectl_Slow(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{})
	for name, session := range kubectlSessions {
		t.Run(name, func(t *testing.T) {
			for _, step := range session {
				command := server.Kubectl(strings.Fields(step.args)...)
				command.Stdin = step.stdin
				command.Env = append(append(command.Env, step.env...), "TMPDIR="+t.TempDir())
				result, err := command.Run()
				check(t, err)
				if output := result.Stdout + result.Stderr; result.ExitCode != step.exit || !regexp.MustCompile(step.want).MatchString(output) {
					t.Fatalf("kubectl %s: exit %d, want %d with %#q:\n%s", step.args, result.ExitCode, step.exit, step.want, output)
				}
			}
		})
	}
}
