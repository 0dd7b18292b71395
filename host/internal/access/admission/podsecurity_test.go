package admission

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/warning"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/core"
	kubeoptions "k8s.io/kubernetes/pkg/kubeapiserver/options"
	"k8s.io/kubernetes/plugin/pkg/admission/security/podsecurity"
	securityapi "k8s.io/pod-security-admission/api"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

type warnings struct{ strings.Builder }

func (w *warnings) AddWarning(_, text string) { w.WriteString(text + "\n") }

// startWithPods starts a chain over three Pods that the baseline level forbids. Each list of Pods after
// the start first calls listing, and fails with its error.
func startWithPods(t *testing.T, informed bool, listing func() error) *Chain {
	pod := func(name string) *corev1.Pod {
		meta := metav1.ObjectMeta{Namespace: "big", Name: name}
		return &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{HostPID: true}}
	}
	chain := newChain(load(t, config.Admission{}), pod("one"), pod("two"), pod("three"))
	if informed {
		chain.options.Informers.Core().V1().Pods().Informer()
	}
	var started atomic.Bool
	react := func(clienttesting.Action) (bool, runtime.Object, error) {
		if !started.Load() {
			return false, nil, nil
		}
		err := listing()
		return err != nil, nil, err
	}
	chain.options.Client.(fakeClient).PrependReactor("list", "pods", react)
	must(t, chain.Start(t.Context()))
	started.Store(true)
	return chain
}

// changeLevel returns the warnings about a change of the level that the namespace enforces.
func changeLevel(t *testing.T, chain *Chain, from, to string) (string, error) {
	at := func(level string) *core.Namespace {
		labels := map[string]string{securityapi.EnforceLevelLabel: level}
		return &core.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "big", Labels: labels}}
	}
	v1 := corev1.SchemeGroupVersion
	request := admission.NewAttributesRecord(at(to), at(from), v1.WithKind("Namespace"), "big", "big",
		v1.WithResource("namespaces"), "", admission.Update, &metav1.UpdateOptions{}, false,
		&user.DefaultInfo{Name: "ann"})
	var said warnings
	ctx, cancel := context.WithTimeout(warning.WithWarningRecorder(t.Context(), &said), time.Minute)
	defer cancel()
	err := chain.Validate(ctx, request, admission.NewObjectInterfacesFromScheme(legacyscheme.Scheme))
	return said.String(), err
}

const allThreeViolate = `existing pods in namespace "big" violate the new PodSecurity enforce level "baseline:latest"
one (and 2 other pods): host namespaces
`

func TestASlowListDoesNotCutPodSecurityShort(t *testing.T) {
	chain := startWithPods(t, false, func() error {
		time.Sleep(1100 * time.Millisecond) // The slowness is what is tested.
		return nil
	})
	said, err := changeLevel(t, chain, "privileged", "baseline")
	must(t, err)
	if said != allThreeViolate {
		t.Errorf("warned of:\n%s", said)
	}
}

func TestPodsAreListedOnlyWhenPodSecurityAsks(t *testing.T) {
	const listFailed = "failed to list pods while checking new PodSecurity enforce level\n"
	for name, c := range map[string]struct {
		informed, refused bool
		from, to, said    string
		failure           error
		lists             int
	}{
		"stricter":  {from: "privileged", to: "baseline", lists: 1, said: allThreeViolate},
		"informed":  {from: "privileged", to: "baseline", informed: true, said: allThreeViolate},
		"outage":    {from: "privileged", to: "baseline", failure: errors.New("down"), lists: 1, said: listFailed},
		"relaxed":   {from: "restricted", to: "baseline"},
		"unchanged": {from: "baseline", to: "baseline"},
		"invalid":   {from: "baseline", to: "strict", refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			lists := 0
			chain := startWithPods(t, c.informed, func() error {
				lists++
				return c.failure
			})
			said, err := changeLevel(t, chain, c.from, c.to)
			if lists != c.lists || said != c.said || (err != nil) != c.refused {
				t.Errorf("listed %d times, warned of %q and gave %v; want %+v", lists, said, err, c)
			}
		})
	}
}

func TestPodSecurityOnlyValidates(t *testing.T) {
	var plugin admission.Interface = &podsecurity.Plugin{}
	if _, mutates := plugin.(admission.MutationInterface); mutates {
		t.Error("PodSecurity has an Admit, which podSecurity hides: pass it on")
	}
}

func TestNoPluginStartsThePodInformer(t *testing.T) {
	needSettings := []string{"EventRateLimit", "ImagePolicyWebhook"}
	all := slices.DeleteFunc(slices.Clone(kubeoptions.AllOrderedPlugins), func(name string) bool {
		return slices.Contains(needSettings, name)
	})
	chain := newChain(load(t, config.Admission{Enable: all}))
	must(t, chain.Start(t.Context()))
	for _, action := range chain.options.Client.(fakeClient).Actions() {
		if action.GetResource().Resource == "pods" {
			t.Errorf("the start made a %s of Pods: a plugin gets round informers.WithPodLister", action.GetVerb())
		}
	}
}
