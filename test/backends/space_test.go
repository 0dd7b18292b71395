package backends

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"regexp"
	"sort"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func bulkhead(t *testing.T, server *harness.Bulkhead, args ...string) string {
	t.Helper()
	result, err := server.Run(args...)
	if err != nil || result.ExitCode != 0 {
		t.Fatalf("bulkhead %s: %+v, %v", args, result, err)
	}
	return result.Stdout
}

func wantMatches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("no match for %s in:\n%.3000s", pattern, text)
		}
	}
}

// databaseBytes leaves out the logs, which have sizes of their own.
func databaseBytes(t *testing.T, server *harness.Bulkhead) (total int64) {
	check(t, filepath.WalkDir(filepath.Join(server.DataDir, "plugins"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "db") {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	}))
	return total
}

func TestSpaceIsShownAndGivenBack(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"storage-etcd", "storage-sqlite"} {
		t.Run(backend, func(t *testing.T) {
			server := harness.StartBulkhead(t, harness.Options{Set: harness.UseStorage(t, backend)})
			createFillers(t, server)
			if status := bulkhead(t, server, "status"); strings.Contains(status, "Warning") {
				t.Errorf("a store with room has the status:\n%s", status)
			}
			check(t, server.Stop())
			server.Options.Set = append(server.Options.Set, "plugins.storage.config.quotaBytes=5242880")
			check(t, server.Start())
			var status string
			eventually(t, "the resources are counted", func(context.Context) bool {
				status = bulkhead(t, server, "status")
				return strings.Contains(status, "LARGEST")
			})
			wantMatches(t, status, `^Warning: the store is \d+% full`, `^[\d.]+ MiB +[\d.]+ MiB +5.0 MiB +\d+%$`, `^LARGEST.*\nconfigmaps +\d+ +4.0 MiB`)
			wantMatches(t, kubectl(t, server, "", "get", "--raw", "/metrics"),
				`^apiserver_storage_size_bytes\{.*\} [\d.]+e\+0[67]$`, `^bulkhead_storage_used_bytes [\d.]+e\+06$`,
				`^bulkhead_storage_quota_bytes 5.24288e\+06$`, `^bulkhead_storage_nearly_full 1$`,
				`^apiserver_resource_size_estimate_bytes\{group="",resource="configmaps"\} 4\.[12]\d*e\+06$`,
				`^apiserver_resource_objects\{group="scheduling.k8s.io",resource="priorityclasses"\} 2$`)
			eventually(t, "the log warns", func(context.Context) bool { return strings.Contains(server.Log(), "% full") })

			// One half goes while the server runs, and the other when it has stopped.
			objects := server.Client(harness.Admin).CoreV1().ConfigMaps(fillerNamespace)
			for _, stop := range []bool{false, true} {
				before := databaseBytes(t, server)
				check(t, objects.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{Limit: fillers / 2}))
				if stop {
					check(t, server.Stop())
				}
				wantMatches(t, bulkhead(t, server, "storage", "compact"),
					"^compacted "+backend+".* "+regexp.QuoteMeta(server.DataDir)+`, to revision \d+: it took .*B, and now takes .*B$`)
				if after := databaseBytes(t, server); before-after < fillers/2*fillerBytes*3/4 {
					t.Errorf("the database went from %d to %d bytes", before, after)
				}
			}
			check(t, server.Start())
			check(t, createFiller(t.Context(), server, fillerNamespace))
		})
	}
}

func TestCompactionNeedsEveryRightOnEveryResource(t *testing.T) {
	t.Parallel()
	const path = "/bulkhead/v1/compact"
	server := harness.StartBulkhead(t, harness.Options{Set: harness.UseStorage(t, "storage-memory")})
	kubectl(t, server, `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader},
  rules: [{nonResourceURLs: ["*"], verbs: ["*"]}, {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]}`, "create", "-f", "-")
	for user, c := range map[harness.User]struct {
		role string
		code int
	}{harness.Alice: {"reader", http.StatusForbidden}, harness.Bob: {"cluster-admin", http.StatusOK}} {
		kubectl(t, server, "", "create", "clusterrolebinding", string(user), "--clusterrole", c.role, "--user", string(user))
		client := server.Client(user)
		eventually(t, "the path is granted", func(ctx context.Context) bool {
			review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{
					NonResourceAttributes: &authorizationv1.NonResourceAttributes{Path: path, Verb: "post"},
				},
			}, metav1.CreateOptions{})
			return err == nil && review.Status.Allowed
		})
		var code int
		if client.CoreV1().RESTClient().Post().AbsPath(path).Do(t.Context()).StatusCode(&code); code != c.code {
			t.Errorf("%s got %d, want %d", c.role, code, c.code)
		}
	}
}

// createLargest stores the largest object that the server takes, and returns the size of its padding.
func createLargest(t *testing.T, server *harness.Bulkhead, name string) int {
	templates := server.Client(harness.Admin).CoreV1().PodTemplates(metav1.NamespaceDefault)
	create := func(padding int, finalizers ...string) error {
		template := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: finalizers}}
		template.Template.Spec.Containers = []corev1.Container{{Name: "a", Image: "a", Args: []string{strings.Repeat("x", padding)}}}
		_, err := templates.Create(t.Context(), template, metav1.CreateOptions{})
		return err
	}
	const least, finalizer = 3<<19 - 8<<10, "example.com/held"
	padding := least - 1 + sort.Search(8<<10, func(more int) bool {
		err := create(least + more)
		if err == nil {
			check(t, templates.Delete(t.Context(), name, metav1.DeleteOptions{}))
		} else if err.Error() != "etcdserver: request is too large" {
			t.Fatal(err)
		}
		return err != nil
	})
	check(t, create(padding-len(finalizer)-3, finalizer))
	return padding
}

func TestTheLargestObjectCanBeMarkedAndRestoredToADefaultEtcd(t *testing.T) {
	t.Parallel()
	source := harness.StartBulkhead(t, harness.Options{Set: harness.UseStorage(t, "storage-sqlite")})
	onSQLite := createLargest(t, source, "one")
	kubectl(t, source, "", "delete", "podtemplate", "one", "--cascade=orphan", "--wait=false")
	backup := filepath.Join(t.TempDir(), "backup")
	bulkhead(t, source, "storage", "backup", backup)
	check(t, source.Stop())

	etcd := harness.StartEtcd(t)
	check(t, etcd.BumpRevision(bounded(t), uint64(time.Now().Add(time.Hour).UnixMicro())))
	source.Options.Set = []string{fmt.Sprintf("plugins.storage.config.endpoints=[%q]", etcd.URL)}
	bulkhead(t, source, "storage", "restore", backup)
	check(t, source.Start())
	if got := kubectl(t, source, "", "get", "podtemplate", "one", "-o", "jsonpath={.metadata.finalizers}"); got != `["example.com/held","orphan"]` {
		t.Errorf("the restored object's finalizers are %s", got)
	}
	if onEtcd := createLargest(t, source, "two"); onEtcd != onSQLite {
		t.Errorf("etcd takes a padding of %d bytes, and SQLite one of %d", onEtcd, onSQLite)
	}
	kubectl(t, source, "", "delete", "podtemplate", "two", "--wait=false")
}
