package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	namespace = "bench"
	core      = "/api/v1/namespaces/" + namespace

	asJSON     = runtime.ContentTypeJSON
	asProtobuf = runtime.ContentTypeProtobuf
)

// client sends requests over client-go's transport, but decodes no answer: it shares its cores with
// the server, and decoding would cost more than serving.
type client struct {
	http *http.Client
	url  string
}

// newClient makes a ServiceAccount whose rights come through RBAC, and which is exempt from nothing.
func newClient(ctx context.Context, endpoint harness.Endpoint) (*client, error) {
	admin, create := endpoint.Client(harness.Admin), metav1.CreateOptions{}
	_, namespaceErr := admin.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, create)
	accounts := admin.CoreV1().ServiceAccounts(namespace)
	_, accountErr := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, create)
	_, bindingErr := admin.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: "default"}},
	}, create)
	token, tokenErr := accounts.CreateToken(ctx, "default", &authenticationv1.TokenRequest{}, create)
	if err := errors.Join(namespaceErr, accountErr, bindingErr, tokenErr); err != nil {
		return nil, err
	}
	config := endpoint.Config(harness.Anonymous)
	config.BearerToken = token.Status.Token
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &client{http: transport, url: endpoint.URL}
	return c, c.check(ctx, request{method: http.MethodGet, path: core + "/pods", retryOn: http.StatusForbidden, marker: "PodList"})
}

// request is a call and what its answer must hold.
type request struct {
	method, path string
	// media is the type of the answer and, unless bodyType is set, of the body. The default is JSON.
	media, bodyType string
	body            []byte
	// retryOn is a status that means "not yet".
	retryOn int
	// marker must be in the answer: exactly count times, if that is set.
	marker string
	count  int
}

// open returns a successful response. As client-go does, it waits when told to come back later.
func (c *client) open(ctx context.Context, r request) (*http.Response, error) {
	for {
		call, err := http.NewRequestWithContext(ctx, r.method, c.url+r.path, bytes.NewReader(r.body))
		if err != nil {
			return nil, err
		}
		call.Header.Set("Accept", cmp.Or(r.media, asJSON))
		call.Header.Set("Content-Type", cmp.Or(r.bodyType, r.media, asJSON))
		response, err := c.http.Do(call)
		if err != nil || response.StatusCode < http.StatusMultipleChoices {
			return response, err
		}
		text, _ := io.ReadAll(response.Body) // It only adds to the error.
		_ = response.Body.Close()
		wait := 5 * time.Millisecond
		if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
			wait = time.Duration(seconds) * time.Second
		} else if response.StatusCode != r.retryOn {
			return nil, fmt.Errorf("%s %s: %s: %q", r.method, r.path, response.Status, text)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, fmt.Errorf("%s %s: still %s: %w", r.method, r.path, response.Status, ctx.Err())
		}
	}
}

// check makes the request and reads the whole answer.
func (c *client) check(ctx context.Context, r request) error {
	response, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	found, err := countMarkers(response.Body, r.marker, -1)
	if err == nil && (found == 0 || r.count != 0 && found != r.count) {
		err = fmt.Errorf("%s %s: the answer holds %q %d times", r.method, r.path, r.marker, found)
	}
	return err
}
