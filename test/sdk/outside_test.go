package sdk

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	repository = "github.com/bulkhead-project/bulkhead"
	sdkVersion = "v0.99.0"
)

// publish puts the working tree's SDK in a git repository, tagged as a release would be.
func publish(t *testing.T, env []string) (url string) {
	git := shell{t, t.TempDir(), env}
	check(t, os.CopyFS(filepath.Join(git.dir, "sdk"), os.DirFS(filepath.Join(root(t), "sdk"))))
	git.run("git", "init")
	git.run("git", "add", ".")
	git.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message", "The SDK")
	git.run("git", "tag", "sdk/"+sdkVersion)
	return "file://" + git.dir
}

// outsideModule returns a shell in a module that has fetched the SDK with git. Its module cache is
// its own, so that the made-up version stays out of the user's, which serves as its only proxy.
func outsideModule(t *testing.T) shell {
	env := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}
	module := shell{t: t, dir: t.TempDir()}
	module.env = append(env,
		"GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url."+publish(t, env)+".insteadOf",
		"GIT_CONFIG_VALUE_0=https://"+repository,
		"GOWORK=off", "GOTOOLCHAIN=local", "GOSUMDB=off", "GOPRIVATE="+repository, "GONOPROXY="+repository,
		"GOPROXY=file://"+filepath.Join(module.run("go", "env", "GOMODCACHE"), "cache", "download"),
		"GOMODCACHE="+t.TempDir(),
		// Without -trimpath, the new module cache's path would defeat the build cache in every run.
		"GOFLAGS=-mod=mod -modcacherw -trimpath -buildvcs=false",
	)
	check(t, os.CopyFS(module.dir, os.DirFS("testdata/outside")))
	module.run("go", "mod", "init", "example.com/outside")
	module.run("go", "get", repository+"/sdk@"+sdkVersion)
	return module
}

func TestAnOutsideModuleBuildsOnTheSDKFromGit(t *testing.T) {
	t.Parallel()
	module, plugins := outsideModule(t), t.TempDir()
	module.run("go", "build", "-ldflags=-w", "-o", plugins, "./...")
	module.run("go", "test", "-vet=off", "./...")
	built := module.run("go", "version", "-m", filepath.Join(plugins, "bulkhead-doorman"))
	if !strings.Contains(built, repository+"/sdk\t"+sdkVersion+"\th1:") || strings.Contains(built, "=>") {
		t.Fatalf("the plugin was not built on the fetched SDK alone:\n%s", built)
	}

	b := harness.StartBulkhead(t, harness.Options{Set: []string{
		"pluginDir=" + strconv.Quote(plugins),
		"plugins.storage.use=storage-memory",
		"plugins.door={use: doorman, config: {unwelcome: bob}}",
		"plugins.follower={use: follower}",
		"chain=[request-info, authenticate, door, flowcontrol, authorize]",
	}})
	get(t, b, harness.Alice, "/version", http.StatusOK)
	header, body := get(t, b, harness.Bob, "/version", http.StatusTooManyRequests)
	if header.Get("Retry-After") != "7" || body != "Not tonight.\n" {
		t.Errorf("the refusal was %v %q", header, body)
	}
	awaitStatus(t, b, `(?s)door/unlock +succeeded.*door/sweep +succeeded`)

	await(t, "the task has settled", b.Log)
	awaitStatus(t, b, `TASK +STATE +RESTARTS +LAST ERROR\n(.*\n)*follower/follow +running +2 +lost the trail in run 2`)
	const inJSON = `"name": "follower/follow",[^}]*"state": "running",\s*"restarts": 2,\s*"lastError": "lost`
	awaitStatus(t, b, inJSON, "-ojson")
	check(t, b.Stop())
	await(t, "the task was cancelled", b.Log)
}
