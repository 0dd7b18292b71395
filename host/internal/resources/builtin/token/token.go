// Package token serves serviceaccounts/token.
package token

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/apis/authentication"
	"k8s.io/kubernetes/pkg/apis/authentication/validation"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
)

var kind = authentication.Kind("TokenRequest")

// Requests answers TokenRequests from the stored objects, never from a cache.
type Requests struct {
	Accounts, Pods, Secrets, Nodes rest.Getter
	// Issuer returns the one in force for a request.
	Issuer func(context.Context) *accounts.Issuer
}

// CreateFor issues a token for the named account.
func (t *Requests) CreateFor(ctx context.Context, name string, object runtime.Object, validate rest.ValidateObjectFunc,
	_ *metav1.CreateOptions) (runtime.Object, error) {
	asked, ok := object.(*authentication.TokenRequest)
	if !ok {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("not a TokenRequest: %T", object))
	}
	if asked.Name != "" && asked.Name != name {
		mismatch := field.Invalid(field.NewPath("metadata", "name"), asked.Name,
			"must match the service account name if specified")
		return nil, apierrors.NewInvalid(kind, name, field.ErrorList{mismatch})
	}
	account, err := get[*core.ServiceAccount](ctx, t.Accounts, name)
	if err != nil {
		return nil, err
	}
	if asked.UID != "" && asked.UID != account.UID {
		return nil, conflict(kind, name,
			"the UID in the token request (%s) does not match the UID of the service account (%s)",
			asked.UID, account.UID)
	}

	issuer := t.Issuer(ctx)
	asked.Name, asked.Namespace, asked.UID = account.Name, account.Namespace, account.UID
	// Taken before the token is signed, so that the expiry reported is never after the real one.
	asked.CreationTimestamp = metav1.Now()
	asked.Status = authentication.TokenRequestStatus{}
	if len(asked.Spec.Audiences) == 0 {
		asked.Spec.Audiences = issuer.Audiences()
	}
	if problems := validation.ValidateTokenRequest(asked); len(problems) > 0 {
		return nil, apierrors.NewInvalid(kind, "", problems)
	}
	if validate != nil {
		if err := validate(ctx, asked.DeepCopy()); err != nil {
			return nil, err
		}
	}

	subject := accounts.Subject{Account: account}
	if reference := asked.Spec.BoundObjectRef; reference != nil {
		if err := t.bind(ctx, &subject, reference); err != nil {
			return nil, err
		}
	}
	if asked.Status.Token, err = issuer.Issue(ctx, subject, &asked.Spec); err != nil {
		return nil, apierrors.NewInternalError(err)
	}
	lifetime := time.Duration(asked.Spec.ExpirationSeconds) * time.Second
	asked.Status.ExpirationTimestamp.Time = asked.CreationTimestamp.Add(lifetime)
	return asked, nil
}

func (t *Requests) bind(ctx context.Context, subject *accounts.Subject,
	reference *authentication.BoundObjectReference) (err error) {
	var bound metav1.Object
	target := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
	switch target.GroupKind().String() {
	case "Pod":
		err = t.bindToPod(ctx, subject, reference.Name)
		bound = subject.Pod
	case "Secret":
		subject.Secret, err = get[*core.Secret](ctx, t.Secrets, reference.Name)
		bound = subject.Secret
	case "Node":
		subject.Node, err = t.node(ctx, reference.Name)
		bound = subject.Node
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
		"MutatingWebhookConfiguration.admissionregistration.k8s.io":
		err = apierrors.NewBadRequest(fmt.Sprintf("cannot bind token to object of type %s "+
			"(feature gate APIServerWebhookAuthenticationToken is disabled)", target))
	default:
		err = apierrors.NewBadRequest(fmt.Sprintf("cannot bind token to object of type %s", target))
	}
	if err == nil && reference.UID != "" && reference.UID != bound.GetUID() {
		return conflict(target.GroupKind(), reference.Name,
			"the UID in the bound object reference (%s) does not match the UID in record. "+
				"The object might have been deleted and then recreated", reference.UID)
	}
	return err
}

func (t *Requests) bindToPod(ctx context.Context, subject *accounts.Subject, name string) (err error) {
	if subject.Pod, err = get[*core.Pod](ctx, t.Pods, name); err != nil {
		return err
	}
	spec := &subject.Pod.Spec
	if spec.ServiceAccountName != subject.Account.Name {
		return apierrors.NewBadRequest(fmt.Sprintf("cannot bind token for serviceaccount %q "+
			"to pod running with different serviceaccount name.", subject.Account.Name))
	}
	if spec.NodeName == "" {
		return nil
	}
	subject.Node, err = t.node(ctx, spec.NodeName)
	if apierrors.IsNotFound(err) {
		subject.Node, err = &core.Node{ObjectMeta: metav1.ObjectMeta{Name: spec.NodeName}}, nil
	}
	return err
}

func (t *Requests) node(ctx context.Context, name string) (*core.Node, error) {
	return get[*core.Node](request.WithNamespace(ctx, metav1.NamespaceNone), t.Nodes, name)
}

func get[T runtime.Object](ctx context.Context, from rest.Getter, name string) (T, error) {
	object, err := from.Get(ctx, name, &metav1.GetOptions{})
	typed, _ := object.(T)
	return typed, err
}

// conflict names a kind where other conflicts name a resource, as kube-apiserver does here.
func conflict(about schema.GroupKind, name, format string, arguments ...any) error {
	resource := schema.GroupResource{Group: about.Group, Resource: about.Kind}
	return apierrors.NewConflict(resource, name, fmt.Errorf(format, arguments...))
}
