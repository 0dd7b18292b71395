package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const tokenLife = 24 * time.Hour

// newClient makes a ServiceAccount whose rights come through RBAC, and which is exempt from nothing.
func newClient(ctx context.Context, server *instance) (*client, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	admin, create := server.endpoint.Client(harness.Admin), metav1.CreateOptions{}
	_, namespaceErr := admin.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, create)
	accounts := admin.CoreV1().ServiceAccounts(namespace)
	// Admission wants the account "default" for Pods. The controllers make it, once they are at work.
	var accountErr error
	if server.has("controllers") {
		_, accountErr = server.fetchAsAdmin(ctx, request{method: http.MethodGet, path: core + "/serviceaccounts/default", retryOn: http.StatusNotFound})
	} else {
		_, accountErr = accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, create)
	}
	_, bindingErr := admin.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: "default"}},
	}, create)
	life := authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLife.Seconds()))}
	token, tokenErr := accounts.CreateToken(ctx, "default", &authenticationv1.TokenRequest{Spec: life}, create)
	if err := errors.Join(namespaceErr, accountErr, bindingErr, tokenErr); err != nil {
		return nil, err
	}
	c, err := connect(server.endpoint, token.Status.Token, nil)
	if err != nil {
		return nil, err
	}
	// Flow control's answer shows that it has put the account where it puts any workload.
	err = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		response, err := c.open(ctx, request{method: http.MethodGet, path: pods, retryOn: http.StatusForbidden})
		if err != nil {
			return false, err
		}
		defer response.Body.Close()
		level, err := admin.FlowcontrolV1().PriorityLevelConfigurations().Get(ctx, "workload-low", metav1.GetOptions{})
		return err == nil && response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID) == string(level.UID), nil
	})
	if err != nil {
		return nil, fmt.Errorf("wait for the account to be served at the priority level workload-low: %w", err)
	}
	return c, nil
}

// fetchAsAdmin is for looking at the server, never for a workload.
func (i *instance) fetchAsAdmin(ctx context.Context, r request) ([]byte, error) {
	admin, err := connect(i.endpoint, harness.Admin.Token(), nil)
	if err != nil {
		return nil, err
	}
	return admin.fetch(ctx, r)
}
